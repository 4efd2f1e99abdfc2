use std::collections::HashSet;
use std::process::{Command, Stdio};
use std::time::Duration;

use pellucid_store::{Filter, Store};
use serde_json::Value;

use super::{Folder, lasting, prompts, workbook};
use crate::support::{Pellucid, assert_has, fixture};

#[test]
fn killed_at_twenty_moments_a_job_ends_as_an_unbroken_one_and_repeats_no_row() {
    kill_twenty_times("jsonl", |folder, name| folder.rows(name).into_iter().map(lasting).collect());
}

#[test]
fn killed_at_twenty_moments_a_job_ends_with_the_same_workbook() {
    kill_twenty_times("xlsx", |folder, name| {
        let mut rows = workbook::records(folder, name, "Rows");
        rows.iter_mut().for_each(|row| drop(row.fields.shift_remove("run_id")));
        rows.into_iter().map(|row| row.fields.into()).collect()
    });
}

fn kill_twenty_times(extension: &str, rows: fn(&Folder, &str) -> Vec<Value>) {
    const ROWS: usize = 700;
    let (unbroken, out) = (&format!("unbroken.{extension}"), &format!("out.{extension}"));
    let folder = Folder::with("in.jsonl", prompts(ROWS));
    let job =
        |output: &str| folder.run(&format!("batch in.jsonl -o {output} --threads 1 --regex [a-z]{{1,6}}[.]"));
    job(unbroken).arg("--no-store").exits(0);

    let store = folder.path("out.runs.db");
    let stored = || Store::open(&store).and_then(|store| store.count(&Filter::default())).unwrap_or(0);
    let (mut state, mut mid_job) = (7_u64, 0);
    for kill in 0..20 {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let (before, mut program) = (stored(), job(out));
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
        assert!(!folder.path(out).exists() || rows(&folder, out).len() == ROWS);
    }
    assert!(mid_job > 0, "no kill fell in the middle of the job");

    let finished = stored();
    assert_eq!(job(out).json()["generated"], ROWS - finished);
    assert_eq!(stored(), ROWS);
    assert!(rows(&folder, out) == rows(&folder, unbroken));
}

/// Runs `program` under a limit on the size of files, in blocks of 512 bytes, after the shell commands `setup`.
fn with_file_limit(mut program: Pellucid, setup: &str, blocks: usize) -> Pellucid {
    let (inner, mut limited) = (&program.command, Command::new("sh"));
    limited.args(["-c", &format!("{setup}; ulimit -f {blocks}; exec \"$@\""), "sh"]);
    limited.current_dir(inner.get_current_dir().unwrap());
    limited.arg(inner.get_program()).args(inner.get_args()).env_clear();
    limited.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    program.command = limited;
    program
}

/// The system kills a process that writes past the limit, so each limit is a kill at another write.
#[test]
fn a_kill_during_the_migration_loses_nothing() {
    let old = std::fs::read(fixture("stores/v1.db")).unwrap();
    let export = |folder: &Folder| folder.run("runs export --store s.db").exits(0).stdout;
    let (expected, mut killed_in) = (export(&Folder::with("s.db", &old)), HashSet::new());
    for blocks in (64..200).step_by(6) {
        let folder = Folder::with("s.db", &old);
        let mut program = with_file_limit(folder.run("runs list --store s.db"), "ulimit -c 0", blocks);
        if program.command.output().unwrap().status.code().is_none() {
            assert!(folder.path("s.db-wal").metadata().unwrap().len() > 0);
            let read_only = Store::open_read_only(&folder.path("s.db")).unwrap();
            assert_eq!(read_only.count(&Filter::default()).unwrap(), expected.lines().count());
            let database = rusqlite::Connection::open(folder.path("s.db")).unwrap();
            killed_in.insert(database.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap());
        }
        assert!(export(&folder) == expected);
    }
    assert_eq!(
        killed_in,
        HashSet::from([1, 2]),
        "kills fall before the commit, and while the log is folded in"
    );
}

#[test]
fn a_full_disk_leaves_the_old_workbook_whole() {
    let row = |row| format!("a,{}{row}\n", "<".repeat(500));
    let folder = Folder::with("in.csv", "prompt,model\n".to_owned() + &(0..80).map(row).collect::<String>());
    folder.write("out.xlsx", "the good one");
    // The input and the rows fit. The sheet does not, since XML spells each of these characters in four.
    let job = folder.run("batch in.csv -o out.xlsx --choice a --no-store");
    with_file_limit(job, "trap '' XFSZ", 160).fails(1, &["out.xlsx", "disk is full"]);
    assert_eq!(folder.read("out.xlsx"), "the good one");
}

#[test]
fn a_full_disk_is_a_clear_error_and_leaves_the_old_output_whole() {
    let folder = Folder::with("in.jsonl", prompts(200));
    folder.write("out.jsonl", "the good one");
    let job = "batch in.jsonl -o out.jsonl --threads 1 --choice a --choice b";
    for (flags, file) in [("--no-store", "out.jsonl"), ("", "out.runs.db")] {
        // A limit on the size of files fails a write as a full disk does, and needs no root.
        let program = with_file_limit(folder.run(&format!("{job} {flags}")), "trap '' XFSZ", 256);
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
