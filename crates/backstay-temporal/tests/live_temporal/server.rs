//! Temporal's development server, on loopback and with nothing that calls home.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A child process that ends with its handle.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

pub struct Server {
    process: Arc<Mutex<Option<Process>>>,
    port: u16,
    pub folder: TempDir,
}

impl Server {
    pub async fn start() -> Self {
        let server = Self { process: Arc::default(), port: free_port(), folder: tempfile::tempdir().unwrap() };
        let (process, port, folder) = (Arc::downgrade(&server.process), server.port, server.folder.path().to_owned());
        // It may also exit by itself on a starved machine.
        tokio::spawn(async move {
            while let Some(process) = process.upgrade() {
                keep_up(&mut process.lock().unwrap(), port, &folder);
                drop(process);
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        server.ready().await;
        server
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Kills it without warning, and waits until it is back.
    pub async fn restart(&self) {
        *self.process.lock().unwrap() = None;
        self.ready().await;
    }

    async fn ready(&self) {
        eventually("the server listens", || async { std::net::TcpStream::connect(self.address()).ok() }).await;
        eventually("the server is up", || self.cli(&["workflow", "count"])).await;
    }

    /// What Temporal's own command prints, if it succeeds.
    pub async fn cli(&self, args: &[&str]) -> Option<String> {
        let mut command = tokio::process::Command::from(temporal());
        let output = command.args(args).args(["--address", &self.address()]).output().await.unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }
}

fn keep_up(process: &mut Option<Process>, port: u16, folder: &Path) {
    let log = folder.join("temporal.log");
    match process.as_mut().map(|process| process.0.try_wait().unwrap()) {
        Some(None) => return,
        Some(Some(status)) => {
            eprintln!("Temporal ended with {status}: {:?}", std::fs::read_to_string(&log).unwrap().lines().last());
        }
        None => {}
    }
    let mut command = temporal();
    command.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &port.to_string()]);
    for setting in ["frontend.enableServerVersionCheck=false", "system.enableActivityEagerExecution=true"] {
        command.args(["--dynamic-config-value", setting]);
    }
    command.arg("--db-filename").arg(folder.join("temporal.db"));
    command.args(["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"]);
    *process =
        Some(Process(command.stdout(Stdio::null()).stderr(std::fs::File::create(log).unwrap()).spawn().unwrap()));
}

fn temporal() -> Command {
    let mut command = Command::new(program("temporal"));
    command.env("TEMPORAL_VERSION_CHECK_DISABLED", "1").args(["--disable-config-file", "--disable-config-env"]);
    command
}

pub fn program(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("LIVE_TEMPORAL_BIN").expect("run scripts/live/temporal.sh")).join(name)
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub async fn eventually<T, F: Future<Output = Option<T>>>(what: &str, check: impl Fn() -> F) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(240), "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
