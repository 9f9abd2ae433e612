//! `peers [--json] [--rounds N] [--only CONTESTANT,...] [WORKLOAD...]` compares the clients. Linux only.
//!
//! It runs itself as `peers replay` for the server, and as `peers one CONTESTANT WORKLOAD PORT` for each sample.

mod compare;
mod contestants;
mod data;
mod replay;
mod sample;

use std::process::exit;

/// The exit status of a sample that the contestant cannot give.
const UNSUPPORTED: i32 = 3;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    match &arguments[..] {
        [replay] if replay == "replay" => runtime.block_on(replay::serve_forever()),
        [one, name, workload, port] if one == "one" => {
            // A failed assertion in a spawned task must fail the sample too.
            std::panic::set_hook(Box::new(|panic| {
                eprintln!("{panic}");
                exit(1)
            }));
            let (name, workload, port) = (name.clone(), workload.clone(), port.parse().unwrap());
            // An ordinary task, as in a server. The future of `block_on` pays an extra epoll call for each wake-up.
            let task = runtime.spawn(async move {
                let Some(value) = sample::sample(&name, &workload, port).await else { exit(UNSUPPORTED) };
                println!("{value}");
                exit(0)
            });
            runtime.block_on(task).unwrap()
        }
        _ => compare::run(&arguments),
    }
}
