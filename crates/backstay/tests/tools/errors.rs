//! One classifier sees what became of a request, whatever error type it hides behind.

use std::error::Error as StdError;
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use backstay::error::BoxError;
use backstay::model::ResultStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{ChatRequest, Error, ErrorCode, Retry, ToolError, is_retryable, is_unknown_outcome, reqwest, tool};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::support::{assert_has, result};

#[derive(Debug, thiserror::Error)]
enum Wrapper<E: StdError + 'static> {
    #[error("the payment failed")]
    WithSource(#[source] E),
    #[error("the payment failed: {0}")]
    InMessage(E),
    #[error("the payment failed")]
    OnlyInDebug(E),
    #[error(transparent)]
    Transparent(E),
}

type Wrap<E> = (&'static str, fn(E) -> BoxError);

/// The wrappers that keep an error's causes.
fn chains<E: StdError + Send + Sync + 'static>() -> Vec<Wrap<E>> {
    vec![
        ("a box", |error| error.into()),
        ("anyhow", |error| anyhow::Error::from(error).into()),
        ("anyhow with context", |error| anyhow::Error::from(error).context("cannot pay").into()),
        ("eyre", |error| eyre::Report::from(error).into()),
        ("eyre with context", |error| eyre::Report::from(error).wrap_err("cannot pay").into()),
        ("an I/O error", |error| io::Error::other(error).into()),
        ("a source", |error| Wrapper::WithSource(error).into()),
        ("a transparent wrapper", |error| Wrapper::Transparent(error).into()),
    ]
}

/// Those, and the wrappers that keep only words.
fn wrappers<E: StdError + Send + Sync + 'static>() -> Vec<Wrap<E>> {
    let in_words: [Wrap<E>; 4] = [
        ("a wrapper's message", |error| Wrapper::InMessage(error).into()),
        ("a wrapper's Debug form", |error| Wrapper::OnlyInDebug(error).into()),
        ("a string of the chain", |error| format!("{:#}", anyhow::Error::from(error)).into()),
        ("a string of the Debug form", |error| format!("{error:?}").into()),
    ];
    chains().into_iter().chain(in_words).collect()
}

async fn status_of(error: BoxError) -> ResultStatus {
    let error = Mutex::new(Some(error));
    let pay =
        tool("pay").try_execute(move |(): ()| std::future::ready(Err::<(), _>(error.lock().unwrap().take().unwrap())));
    result(vec![pay], "pay", json!({})).await.status
}

async fn adopted(error: BoxError) -> Error {
    let mut error = Some(error);
    Retry::default().run(|| std::future::ready(Err::<(), _>(error.take().unwrap()))).await.unwrap_err()
}

#[derive(Clone, Copy, Debug)]
enum Bank {
    Silent,
    Closes,
    Resets,
    CutsTheBody,
    Answers(u16),
    Refuses,
    HasNoAddress,
}

/// Fails every look-up as the system does, and asks no name server.
struct NoNames;

impl reqwest::dns::Resolve for NoNames {
    fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
        Box::pin(async { Err("failed to lookup address information: Name or service not known".into()) })
    }
}

impl Bank {
    async fn error(self) -> reqwest::Error {
        // Bound and not listening, it refuses connections, and no other test can take its port.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut url = format!("http://{}/timeout/500", socket.local_addr().unwrap());
        match self {
            Self::Refuses => {}
            Self::HasNoAddress => url = "http://bank.invalid/".into(),
            _ => drop(tokio::spawn(self.serve(socket.listen(1).unwrap()))),
        }
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).dns_resolver(NoNames).build().unwrap();
        let timeout = Duration::from_millis(if matches!(self, Self::Silent) { 50 } else { 120_000 });
        let pay = async { client.post(url).timeout(timeout).send().await?.error_for_status()?.text().await };
        pay.await.unwrap_err()
    }

    async fn serve(self, listener: TcpListener) {
        let (mut stream, _) = listener.accept().await.unwrap();
        let _ = stream.read(&mut [0; 4096]).await;
        let answer = match self {
            Self::Silent => return drop(stream.read(&mut [0]).await),
            Self::Resets => return stream.set_zero_linger().unwrap(),
            Self::CutsTheBody => "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\npai".to_owned(),
            Self::Answers(status) => format!("HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n"),
            _ => String::new(),
        };
        stream.write_all(answer.as_bytes()).await.unwrap();
    }
}

#[tokio::test]
async fn a_failed_request_means_the_same_behind_every_wrapper() {
    use ErrorCode::*;
    use ResultStatus::{Failed, Unknown};
    for (bank, status, code) in [
        (Bank::Silent, Unknown, Timeout),
        (Bank::Closes, Unknown, Transport),
        (Bank::Resets, Unknown, Transport),
        (Bank::CutsTheBody, Unknown, Transport),
        (Bank::Answers(500), Unknown, ProviderServerError),
        (Bank::Answers(504), Unknown, ProviderServerError),
        (Bank::Answers(524), Unknown, ProviderServerError),
        (Bank::Answers(503), Failed, ProviderServerError),
        (Bank::Answers(429), Failed, RateLimited),
        (Bank::Answers(404), Failed, ToolExecutionFailed),
        (Bank::Refuses, Failed, Transport),
        (Bank::HasNoAddress, Failed, Transport),
    ] {
        for (wrapper, wrap) in wrappers() {
            let error = wrap(bank.error().await);
            let case = format!("{bank:?} behind {wrapper}: {error:?}");
            assert_eq!(is_retryable(&*error), code.is_retryable(), "{case}");
            assert_eq!(status_of(error).await, status, "{case}");
            assert_eq!(adopted(wrap(bank.error().await)).await.code, code, "{case}");
        }
        // reqwest's own message leaves out why a request failed, so a refusal cannot be told from a lost answer.
        let is_definite = matches!(bank, Bank::Answers(_)) && status == Failed;
        assert_eq!(status_of(bank.error().await.to_string().into()).await, if is_definite { Failed } else { Unknown });
    }
}

#[tokio::test(start_paused = true)]
async fn tokios_time_out_is_seen_behind_every_wrapper() {
    let elapsed =
        async || tokio::time::timeout(Duration::from_secs(1), std::future::pending::<()>()).await.unwrap_err();
    for (wrapper, wrap) in wrappers() {
        assert_eq!(status_of(wrap(elapsed().await)).await, ResultStatus::Unknown, "{wrapper}");
        assert_eq!(adopted(wrap(elapsed().await)).await.code, ErrorCode::Timeout, "{wrapper}");
    }
}

#[test]
fn an_io_errors_kind_is_seen_whatever_its_message() {
    for (wrapper, wrap) in wrappers() {
        let error = wrap(io::Error::new(io::ErrorKind::TimedOut, "the bank is slow"));
        assert_eq!(is_unknown_outcome(&*error), wrapper != "a string of the chain", "{wrapper}");
    }
}

#[tokio::test]
async fn a_tool_error_has_the_last_word() {
    for (wrapper, wrap) in chains() {
        assert_eq!(status_of(wrap(ToolError::failed("it timed out"))).await, ResultStatus::Failed, "{wrapper}");
        let unsure = || wrap(ToolError::unknown_outcome("connection refused"));
        assert_eq!(status_of(unsure()).await, ResultStatus::Unknown, "{wrapper}");
        assert!(!is_retryable(&*unsure()) && adopted(unsure()).await.context.acted, "{wrapper}");
    }
    let pay = tool("pay").try_execute(|(): ()| async { anyhow::Ok(Err::<(), _>(ToolError::failed("sold out"))?) });
    assert_eq!(result(vec![pay], "pay", json!({})).await.content.lines().next(), Some("Error: sold out"));
}

#[tokio::test]
async fn backstays_own_error_keeps_its_meaning_behind_a_wrapper() {
    for (wrapper, wrap) in chains() {
        let mut acted = Error::new(ErrorCode::RateLimited, "slow down");
        acted.context.acted = true;
        assert!(is_unknown_outcome(&*wrap(acted.clone())), "{wrapper}");
        let error = adopted(wrap(acted)).await;
        assert_eq!((error.code, error.context.acted), (ErrorCode::RateLimited, true), "{wrapper}");
        assert!(!is_retryable(&*wrap(Error::new(ErrorCode::QuotaExceeded, "HTTP 429"))), "{wrapper}");
        assert!(is_unknown_outcome(&*wrap(Error::new(ErrorCode::Transport, "gone"))), "{wrapper}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_model_call_has_no_effect() {
    let client = ScriptedModel::new(vec![Reply::status(500); 3]).client();
    let error = client.generate(ChatRequest::from_prompt("m", "q")).await.unwrap_err();
    assert!(is_retryable(&error) && !is_unknown_outcome(&error), "{error:?}");
}

#[tokio::test(start_paused = true)]
async fn a_later_refusal_does_not_hide_an_earlier_attempts_time_out() {
    let mut kinds = [io::ErrorKind::TimedOut, io::ErrorKind::ConnectionRefused].into_iter();
    let retry = Retry::builder().max_attempts(2).build().unwrap();
    let attempt = || std::future::ready(Err::<(), _>(io::Error::from(kinds.next().unwrap())));
    let error = retry.run(attempt).await.unwrap_err();
    assert_eq!((error.code, is_unknown_outcome(&error)), (ErrorCode::Transport, true));
}

#[test]
fn the_usual_words_of_clients_and_drivers_are_understood() {
    let mut expected = (false, false);
    let mut wrong = Vec::new();
    for line in include_str!("messages.txt").lines().filter(|line| !line.is_empty()) {
        match line {
            "# unknown outcome" => expected = (true, true),
            "# no effect, retryable" => expected = (false, true),
            "# no effect" => expected = (false, false),
            _ => {
                let error = BoxError::from(line);
                wrong.extend(((is_unknown_outcome(&*error), is_retryable(&*error)) != expected).then_some(line));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn an_err_is_a_failure_even_from_a_function_that_cannot_fail() {
    let call = async |tool| result(vec![tool], "t", json!({})).await;
    let failed = call(tool("t").execute(|(): ()| async { Err::<u32, _>("no such order") })).await;
    assert_eq!(failed.status, ResultStatus::Failed);
    assert_has(&failed.content, "Error: no such order");
    let late = call(tool("t").execute(|(): ()| async { Some(Err::<u32, _>(json!({"status": 502}))) })).await;
    assert_eq!(late.status, ResultStatus::Unknown);
    let nested = call(tool("t").try_execute(|(): ()| async { anyhow::Ok(Err::<u32, _>("sold out")) })).await;
    assert_eq!(nested.status, ResultStatus::Failed);

    let counts = call(tool("t").execute(|(): ()| async { json!({"Err": 3}) })).await;
    assert_eq!((counts.status, counts.content.as_str()), (ResultStatus::Ok, r#"{"Err":3}"#));
}
