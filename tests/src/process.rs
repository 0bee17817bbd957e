//! Signals for the processes of a test's own cluster, by id.

use std::fs;
use std::process::Command;

use crate::eventually;

/// Sends a signal such as `TERM`, and returns whether the process was still there.
pub fn signal(pid: &str, name: &str) -> bool {
    assert!(pid.parse::<u32>().is_ok_and(|pid| pid > 1), "{pid:?} names no single process");
    let kill = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, pid]).output();
    kill.expect("sh runs").status.success()
}

/// Sends a signal, and waits until it has ended the process.
pub fn end(pid: &str, signal_name: &str) {
    assert!(signal(pid, signal_name), "the process had already ended");
    eventually("the process has ended", || has_ended(pid));
}

/// Freezes a process.
pub fn pause(pid: &str) {
    assert!(signal(pid, "STOP"), "the process had already ended");
    eventually("the process has paused", || all_threads_are(pid, "T"));
}

/// Whether it has ended, even if nobody has collected it yet.
pub fn has_ended(pid: &str) -> bool {
    all_threads_are(pid, "Z")
}

/// The id of its parent; `None` if it is gone.
pub fn parent(pid: &str) -> Option<String> {
    status(pid, 1)
}

/// The ids of its children.
pub fn children(pid: &str) -> Vec<String> {
    entries("/proc").filter(|child| parent(child).is_some_and(|parent| parent == pid)).collect()
}

/// `state` is the scheduler's letter. A process that is gone has no threads.
fn all_threads_are(pid: &str, state: &str) -> bool {
    let threads = entries(&format!("/proc/{pid}/task"));
    threads.filter_map(|thread| status(&format!("{pid}/task/{thread}"), 0)).all(|it| it == state)
}

/// A field of `/proc/{task}/stat`, counted from the one after the program's name.
fn status(task: &str, field: usize) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{task}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(field).map(Into::into)
}

fn entries(folder: &str) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}
