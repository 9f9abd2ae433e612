//! The binary on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use backstay::testing::{Loopback, Reply};
use backstay::{Error, ErrorCode};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::signals::send;
use crate::support::{Project, agent_on, ask, assert_contains, eventually, finish, results_sent, shell_tool};

struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    /// With no `TERM` the program adds no colour, so any escape sequence on the screen came from outside.
    fn open(mut command: Command) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, []).unwrap().into_string().unwrap();
        let device = || File::options().read(true).write(true).open(&name).unwrap();
        let child = command.stdin(device()).stdout(device()).stderr(device()).spawn().unwrap();
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        let bytes = std::io::BufReader::new(output).bytes().map_while(Result::ok);
        let reader = std::thread::spawn(move || bytes.for_each(|byte| shown.lock().unwrap().push(byte)));
        Self { child, keyboard, screen, reader }
    }

    async fn shows(&self, text: &str) {
        eventually(|| String::from_utf8_lossy(&self.screen.lock().unwrap()).contains(text).then_some(())).await;
    }

    async fn answer(&mut self, question: &str, line: &str) {
        self.shows(question).await;
        writeln!(self.keyboard, "{line}").unwrap();
    }

    async fn end(self) -> (i32, String) {
        let status = finish(self.child).await.status;
        eventually(|| self.reader.is_finished().then_some(())).await;
        (status, String::from_utf8_lossy(&self.screen.lock().unwrap()).replace("\r\n", "\n"))
    }
}

async fn paying(agent_keys: &str) -> (Loopback, Project, Terminal) {
    let server =
        Loopback::start([Reply::tool_call("pay", json!({"id": 7})), Reply::text("Done.")]).await.allow_unused();
    let tool = shell_tool("pay", "tee paid") + "approval = true";
    let project = Project::with_manifest(agent_on(&server) + agent_keys + "\ntools = ['pay']" + &tool);
    let terminal = Terminal::open(project.command(&["run", "a", "go"]));
    (server, project, terminal)
}

#[tokio::test]
async fn the_answer_shows_before_it_is_whole() {
    let server = Loopback::from_fn(|_| Reply::text("The Rhine and ").stall()).await;
    let project = Project::with_manifest(agent_on(&server));
    for command in [ask(&project, &server, &["hi"]), project.command(&["run", "a", "go"])] {
        let terminal = Terminal::open(command);
        terminal.shows("The Rhine").await;
        send(&terminal.child, Signal::INT);
        let (status, screen) = terminal.end().await;
        assert_eq!(status, 130);
        assert_contains(&screen, &["\nerror: Cancelled"]);
    }
}

#[tokio::test]
async fn a_restart_is_announced() {
    let server = Loopback::start([Reply::text("The Rh").cut(), Reply::text("The Rhine")]).await;
    let project = Project::with_manifest(agent_on(&server));
    let (status, screen) = Terminal::open(project.command(&["run", "a", "go", "--quiet"])).end().await;
    assert_eq!(
        (status, screen.as_str()),
        (0, "The Rh\n(the text above was cut off; the answer starts over)\nThe Rhine\n")
    );
}

#[tokio::test]
async fn nothing_from_outside_drives_the_terminal() {
    let sequence = "\u{1b}]0;title\u{7}\u{9b}2J\r!";
    let calls = Reply::deltas(["\u{1b}", "[2J"])
        .and_tool_call("t", json!({"text": sequence}))
        .and_tool_call(sequence, json!({}));
    let failure = |code| Reply::error(Error::new(code, sequence));
    let server =
        Loopback::start([calls, failure(ErrorCode::ProviderServerError), failure(ErrorCode::InvalidRequest)]).await;
    let tool = shell_tool("t", r#"printf "\033[31mred""#) + "approval = true";
    let project = Project::with_manifest(agent_on(&server) + "tools = ['t']" + &tool);
    let mut terminal = Terminal::open(project.command(&["run", "a", "go"]));
    terminal.answer("Run it?", "y").await;
    let (status, screen) = terminal.end().await;
    assert_eq!(status, 1);
    assert!(!screen.contains(|c: char| c.is_control() && c != '\n'), "{screen:?}");
    assert_contains(&screen, &["\\u001b[2J", "\\u001b[31mred", "↻ ProviderServerError", "error: InvalidRequest"]);
}

#[tokio::test]
async fn a_person_approves() {
    let (_server, project, mut terminal) = paying("").await;
    terminal.answer("Run it?", "maybe").await;
    terminal.shows("maybe\r\nRun it?").await;
    assert_eq!(project.read("paid"), None);
    terminal.answer("Run it?", "Y").await;
    let (status, screen) = terminal.end().await;
    assert_eq!((status, project.read("paid").unwrap().trim()), (0, r#"{"id":7}"#));
    assert_contains(&screen, &["\"id\": 7", "→ pay", "\nDone.\n2 steps"]);
}

#[tokio::test]
async fn a_person_denies_with_a_reason() {
    let (server, project, mut terminal) = paying("").await;
    terminal.answer("Run it?", "n").await;
    terminal.answer("A reason", "too much").await;
    assert_eq!((terminal.end().await.0, project.read("paid")), (0, None));
    assert_contains(&results_sent(&server)[0], &["too much"]);
}

#[tokio::test]
async fn a_person_edits_the_arguments() {
    let (_server, project, mut terminal) = paying("").await;
    terminal.answer("Run it?", "e").await;
    terminal.answer("as JSON", r#"{"id": 8}"#).await;
    assert_eq!((terminal.end().await.0, project.read("paid").unwrap().trim()), (0, r#"{"id":8}"#));
}

#[tokio::test]
async fn a_question_ends_at_ctrl_c_and_at_its_bound() {
    let (_server, project, terminal) = paying("").await;
    terminal.shows("Run it?").await;
    send(&terminal.child, Signal::INT);
    let (status, screen) = terminal.end().await;
    assert_eq!((status, project.read("paid")), (130, None));
    assert_contains(&screen, &["\nerror: Cancelled"]);

    let (_server, project, terminal) = paying("approval_timeout = '100ms'").await;
    let (status, screen) = terminal.end().await;
    assert_eq!((status, project.read("paid")), (1, None));
    assert_contains(&screen, &["Timeout", "approval_timeout"]);
}
