//! Temporal's development server, on loopback and with nothing that calls home.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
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
    process: Option<Process>,
    port: u16,
    is_durable: bool,
    pub folder: TempDir,
}

impl Server {
    pub async fn start() -> Self {
        Self::new(false).await
    }

    /// One that can be restarted.
    pub async fn new(is_durable: bool) -> Self {
        let mut server = Self { process: None, port: free_port(), is_durable, folder: tempfile::tempdir().unwrap() };
        server.restart().await;
        server
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Kills it without warning, and starts it again.
    pub async fn restart(&mut self) {
        self.process = None;
        let mut command = temporal();
        command.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &self.port.to_string()]);
        for setting in ["frontend.enableServerVersionCheck=false", "system.enableActivityEagerExecution=true"] {
            command.args(["--dynamic-config-value", setting]);
        }
        if self.is_durable {
            command.arg("--db-filename").arg(self.folder.path().join("temporal.db"));
            command.args(["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"]);
        }
        self.process = Some(Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()));
        eventually("the server is up", || self.cli(&["workflow", "count"])).await;
    }

    /// What Temporal's own command prints, if it succeeds.
    pub async fn cli(&self, args: &[&str]) -> Option<String> {
        let mut command = tokio::process::Command::from(temporal());
        let output = command.args(args).args(["--address", &self.address()]).output().await.unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }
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
