//! Real processes, which end with the test that started them.

use std::path::Path;
use std::process::{ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use super::{patiently, until};

pub fn cli() -> Command {
    Command::new(env!("CARGO_BIN_EXE_oncebox"))
}

pub fn example(name: &str) -> Command {
    let path = Path::new(env!("CARGO_BIN_EXE_oncebox")).with_file_name("examples").join(name);
    assert!(path.exists(), "build the examples first: cargo build --all-features --examples");
    Command::new(path)
}

/// Runs the calling test again in a process of its own, where [`child_role`] gives `role`.
pub fn this_test_as(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "--include-ignored", "--nocapture", std::thread::current().name().unwrap()])
        .env(ROLE, role);
    command
}

pub fn child_role() -> Option<String> {
    std::env::var(ROLE).ok()
}

const ROLE: &str = "TEST_CHILD_ROLE";
const SHOWN_BYTES: usize = 10_000;

pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || output.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(file()).kill_on_drop(true).spawn().unwrap();
        Self { child, output }
    }

    /// Standard output and error, so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap()).into_owned()
    }

    pub async fn until_it_prints(&self, text: &str) {
        until(async || self.output(), |output| output.contains(text)).await;
    }

    /// The most memory that it has had resident.
    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id().unwrap())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap().div_ceil(1024)
    }

    pub fn id(&self) -> i32 {
        self.child.id().unwrap().cast_signed()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id()), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        patiently(self.child.wait()).await.unwrap()
    }

    /// Waits for a successful exit, and returns the output.
    pub async fn succeeds(mut self) -> String {
        let status = self.exit().await;
        assert!(status.success(), "{status}: {}", self.output());
        self.output()
    }

    /// Waits for an exit with an error, not a panic, and returns the output.
    pub async fn fails(mut self) -> String {
        assert_eq!(self.exit().await.code(), Some(1), "{}", self.output());
        self.output()
    }

    pub async fn terminate(self) -> String {
        self.signal(Signal::SIGTERM);
        self.succeeds().await
    }
}

/// The file goes with the process, and may hold the only sign of why a test failed.
impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = std::fs::read(self.output.path()).unwrap_or_default();
            let end = &output[output.len().saturating_sub(SHOWN_BYTES)..];
            eprintln!("the last output of a process that the test started:\n{}", String::from_utf8_lossy(end));
        }
    }
}
