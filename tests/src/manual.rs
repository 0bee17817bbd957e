//! Runs the commands that the manual shows.
//!
//! A page marks each block that a test runs with a comment on the line before: `<!-- name -->`.
//! Any other block of commands has `<!-- not run here: why -->`.

use std::fs;
use std::process::Command;

use crate::{Database, PASSWORD, repository, succeed};

/// A page of `docs/`.
pub struct Page(String);

impl Page {
    /// Reads `docs/{file}`.
    pub fn open(file: &str) -> Self {
        Self(fs::read_to_string(repository().join("docs").join(file)).expect("the page exists"))
    }

    /// The language and the text of the block of this name.
    #[track_caller]
    pub fn block(&self, name: &str) -> (&str, &str) {
        let (_, rest) = self.0.split_once(&format!("<!-- {name} -->\n```")).expect("a block");
        let (block, _) = rest.split_once("```").expect("its end");
        block.split_once('\n').expect("its language")
    }

    /// A command that runs an `sql` block with psql, or an `sh` block with bash, and stops at the
    /// first error. It is aimed at `database`, runs in the cluster's folder, and has [`PASSWORD`]
    /// in `BSSE_PASSWORD`.
    #[track_caller]
    pub fn command(&self, database: &Database, name: &str) -> Command {
        let (language, text) = self.block(name);
        let (program, options): (_, &[_]) = match language {
            "sql" => ("psql", &["-XAtq", "-v", "ON_ERROR_STOP=1", "-f"]),
            "sh" => ("bash", &["-euo", "pipefail"]),
            other => panic!("no way to run a block of {other}"),
        };
        let folder = database.cluster().dir();
        let file = folder.join(format!("{}-{name}.{language}", database.name()));
        fs::write(&file, text).expect("room for the script");
        let mut command = database.command(program);
        command.args(options).arg(file).current_dir(folder).env("BSSE_PASSWORD", PASSWORD);
        command
    }

    /// Runs a block that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, database: &Database, name: &str) -> String {
        succeed(&mut self.command(database, name))
    }
}
