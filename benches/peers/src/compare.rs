//! Takes interleaved samples, each in a new process, and prints their medians.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

use crate::sample::WORKLOADS;
use crate::{UNSUPPORTED, contestants};

struct Options {
    json: bool,
    rounds: usize,
    contestants: Vec<(&'static str, &'static str)>,
    workloads: Vec<(&'static str, &'static str)>,
}

fn options(arguments: &[String]) -> Options {
    let mut options = Options { json: false, rounds: 5, contestants: contestants::ALL.into(), workloads: Vec::new() };
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--json" => options.json = true,
            "--rounds" => options.rounds = arguments.next().and_then(|n| n.parse().ok()).expect("--rounds N"),
            "--only" => {
                let names = arguments.next().expect("--only CONTESTANT,...");
                options.contestants.retain(|(name, _)| names.split(',').any(|wanted| wanted == *name));
            }
            name => options.workloads.push(*WORKLOADS.iter().find(|w| w.0 == name).expect("a workload's name")),
        }
    }
    if options.workloads.is_empty() {
        options.workloads = WORKLOADS.into();
    }
    options
}

pub fn run(arguments: &[String]) {
    let options = options(arguments);
    let mut binaries = BTreeMap::new();
    for feature in options.contestants.iter().map(|(_, feature)| *feature).chain(["lean"]) {
        binaries.entry(feature).or_insert_with(|| build(feature));
    }
    prepare_process();
    let mut server = Server(Command::new(&binaries["lean"]).arg("replay").stdout(Stdio::piped()).spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    let names: Vec<&str> = options.contestants.iter().map(|(name, _)| *name).collect();
    let mut medians: BTreeMap<&str, BTreeMap<&str, f64>> = BTreeMap::new();
    let show = |line: String| if options.json { eprintln!("{line}") } else { println!("{line}") };
    show(format!("| workload | unit | {} |\n|---|---|{}", names.join(" | "), "---|".repeat(names.len())));
    for &(workload, unit) in &options.workloads {
        let mut samples = vec![Vec::new(); names.len()];
        for round in 0..options.rounds {
            for turn in (0..names.len()).map(|i| (i + round) % names.len()) {
                let (name, feature) = options.contestants[turn];
                samples[turn].extend(one(&binaries[feature], name, workload, &port));
            }
        }
        samples.iter_mut().for_each(|values| values.sort_by(f64::total_cmp));
        let median = |(name, values): (&&'static str, &Vec<f64>)| Some((*name, *values.get(values.len() / 2)?));
        medians.insert(workload, names.iter().zip(&samples).filter_map(median).collect());
        let cells: Vec<String> = samples.iter().map(|values| cell(values)).collect();
        show(format!("| {workload} | {unit} | {} |", cells.join(" | ")));
    }
    if options.json {
        println!("{}", serde_json::json!(medians));
    }
}

/// Builds this program with one feature, and keeps the result under a name of its own.
fn build(feature: &str) -> PathBuf {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let arguments = ["build", "--release", "--no-default-features", "--message-format=json-render-diagnostics"];
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments).args(["--manifest-path", manifest, "--features", feature]).stderr(Stdio::inherit());
    // `cargo run` sets these for this program, and a build script that watches them would start over.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "cannot build with the feature {feature}");
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let built = messages.find_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from)).unwrap();
    let kept = built.with_file_name(format!("peers-{feature}"));
    std::fs::copy(built, &kept).unwrap();
    kept
}

/// Puts the server and the samples on one core, since waking a client from another costs more than most of what is
/// measured, and lets them hold thousands of sockets.
fn prepare_process() {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let mut core = CpuSet::new();
    core.set((0..CpuSet::count()).find(|&n| allowed.is_set(n).unwrap()).unwrap()).unwrap();
    sched_setaffinity(Pid::from_raw(0), &core).unwrap();
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
}

fn one(binary: &PathBuf, name: &str, workload: &str, port: &str) -> Option<f64> {
    let output = Command::new(binary).args(["one", name, workload, port]).stderr(Stdio::inherit()).output().unwrap();
    if output.status.code() == Some(UNSUPPORTED) {
        return None;
    }
    assert!(output.status.success(), "{name} failed {workload}");
    Some(String::from_utf8_lossy(&output.stdout).trim().parse().unwrap())
}

fn cell(sorted: &[f64]) -> String {
    let (Some(least), Some(most)) = (sorted.first(), sorted.last()) else { return "-".into() };
    let median = sorted[sorted.len() / 2];
    let digits = if median < 10.0 { 2 } else { usize::from(median < 100.0) };
    format!("{median:.digits$} ({least:.digits$}-{most:.digits$})")
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
