//! The hidden `bsse manuals`, with which a package gets its man pages and shell completions.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

#[derive(Args)]
pub struct Arguments {
    /// Where to write the folders man1 and completions
    folder: PathBuf,
}

impl Arguments {
    pub fn run(self, mut bsse: Command) -> Result<()> {
        let [man, completions] = ["man1", "completions"].map(|name| self.folder.join(name));
        fs::create_dir_all(&man)?;
        fs::create_dir_all(&completions)?;
        clap_mangen::generate_to(bsse.clone(), man)?;
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut bsse, "bsse", &completions)?;
        }
        Ok(())
    }
}
