//! A small file system in memory for a cluster's data, which a test can fill at no cost to others.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::process::{Child, Command};

use crate::{Cluster, cluster::janitor, succeed};

const MEGABYTES: u32 = 320;

/// Dropping it, or the end of this process, stops the cluster and unmounts the disk.
pub struct Disk {
    folder: PathBuf,
    janitor: Child,
}

impl Disk {
    /// Moves the cluster's data and WAL to a new disk. `None` if this user may not mount one.
    pub fn under(cluster: &Cluster) -> Option<Self> {
        let beside = cluster.dir().parent().expect("the sandbox is in a folder");
        let folder = tempfile::Builder::new().prefix("bsse-disk.").tempdir_in(beside);
        let (folder, options) =
            (folder.expect("a new folder"), format!("size={MEGABYTES}m,mode=755"));
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &options, "bsse-disk"]).arg(folder.path());
        mount.output().ok().filter(|output| output.status.success())?;
        let folder = folder.keep();
        let janitor = janitor(cluster.dir(), r#"umount --lazy "$2"; rmdir "$2""#, &folder);
        let disk = Self { janitor: janitor.expect("sh runs"), folder };
        cluster.down();
        succeed(Command::new("mv").args([&cluster.data_dir(), &disk.folder]));
        symlink(disk.folder.join("data"), cluster.data_dir()).expect("its place is free");
        cluster.up();
        Some(disk)
    }

    /// Takes all the space that is left.
    pub fn fill(&self) {
        let device = |path| fs::metadata(path).expect("the folder exists").dev();
        assert_ne!(device(self.folder.clone()), device(self.folder.join("..")), "it is mounted");
        let ballast = File::options().create(true).append(true).open(self.folder.join("ballast"));
        let (mut ballast, megabyte) = (ballast.expect("a new file"), vec![0; 1 << 20]);
        let outcome = (0..=MEGABYTES).try_for_each(|_| ballast.write_all(&megabyte));
        assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::StorageFull));
    }

    /// Undoes [`fill`](Self::fill).
    pub fn free(&self) {
        fs::remove_file(self.folder.join("ballast")).expect("the disk was filled");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes the janitor's input first.
        let _ = self.janitor.wait();
    }
}
