//! The hidden subcommand `manuals`, with which a package gets man pages and shell completions.

use std::path::PathBuf;
use std::{fs, io};

use clap::{Args, Command};
use clap_complete::Shell;

/// Write the man pages and shell completions
#[derive(Args)]
pub struct Arguments {
    /// Where to write the folders man1 and completions
    folder: PathBuf,
}

impl Arguments {
    /// Writes those of `program`.
    pub fn run(self, mut program: Command) -> io::Result<()> {
        let [man, completions] = ["man1", "completions"].map(|name| self.folder.join(name));
        fs::create_dir_all(&man)?;
        fs::create_dir_all(&completions)?;
        clap_mangen::generate_to(program.clone(), man)?;
        let name = program.get_name().to_owned();
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut program, &name, &completions)?;
        }
        Ok(())
    }
}
