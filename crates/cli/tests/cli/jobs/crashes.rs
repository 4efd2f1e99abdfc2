use std::process::{Command, Stdio};
use std::time::Duration;

use pellucid_store::{Filter, Store};

use super::{Folder, lasting, prompts};
use crate::support::assert_has;

#[test]
fn killed_at_twenty_moments_a_job_ends_as_an_unbroken_one_and_repeats_no_row() {
    const ROWS: usize = 700;
    let folder = Folder::with("in.jsonl", prompts(ROWS));
    let job =
        |output: &str| folder.run(&format!("batch in.jsonl -o {output} --threads 1 --regex [a-z]{{1,6}}[.]"));
    job("unbroken.jsonl").arg("--no-store").exits(0);

    let store = folder.path("out.runs.db");
    let stored = || Store::open(&store).and_then(|store| store.count(&Filter::default())).unwrap_or(0);
    let (mut state, mut mid_job) = (7_u64, 0);
    for kill in 0..20 {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let (before, mut program) = (stored(), job("out.jsonl"));
        let mut child = program.command.stderr(Stdio::null()).spawn().unwrap();
        // The first few fall in the start-up. The rest wait for progress, so that a slow machine makes some.
        while kill >= 4 && stored() == before && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros((state >> 33) % if kill < 4 { 40_000 } else { 4_000 }));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(stored() >= before, "a kill lost finished rows");
        mid_job += usize::from((1..ROWS).contains(&stored()));
        assert!(!folder.path("out.jsonl").exists() || folder.rows("out.jsonl").len() == ROWS);
    }
    assert!(mid_job > 0, "no kill fell in the middle of the job");

    let finished = stored();
    assert_eq!(job("out.jsonl").json()["generated"], ROWS - finished);
    assert_eq!(stored(), ROWS);
    let rows = |name| folder.rows(name).into_iter().map(lasting).collect::<Vec<_>>();
    assert!(rows("out.jsonl") == rows("unbroken.jsonl"));
}

#[test]
fn a_full_disk_is_a_clear_error_and_leaves_the_old_output_whole() {
    let folder = Folder::with("in.jsonl", prompts(200));
    folder.write("out.jsonl", "the good one");
    let job = "batch in.jsonl -o out.jsonl --threads 1 --choice a --choice b";
    for (flags, file) in [("--no-store", "out.jsonl"), ("", "out.runs.db")] {
        // A limit on the size of files fails a write as a full disk does, and needs no root.
        let mut program = folder.run(&format!("{job} {flags}"));
        let (inner, mut limited) = (&program.command, Command::new("sh"));
        limited.args(["-c", "trap '' XFSZ; ulimit -f 128; exec \"$@\"", "sh"]).current_dir(folder.path("."));
        limited.arg(inner.get_program()).args(inner.get_args()).env_clear();
        limited.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        program.command = limited;
        program.fails(1, &[file, "disk is full"]);
        assert_eq!(folder.read("out.jsonl"), "the good one");
    }
    let summary = folder.run(job).json();
    assert_eq!(summary["ok"], 200);
    assert_ne!(summary["cached"], 0);
    assert_eq!(folder.names(), ["in.jsonl", "out.jsonl", "out.runs.db", "schema.json"]);
    if cfg!(target_os = "linux") {
        assert_has(&folder.run("batch in.jsonl -o /dev/full --choice a").exits(1).stderr, &["No space left"]);
    }
}
