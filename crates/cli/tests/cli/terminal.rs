//! What a person sees, through a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Pellucid, assert_has, pellucid};

struct Screen {
    child: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Screen {
    fn open(run: &mut Pellucid) -> Self {
        let size = nix::pty::Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = nix::pty::openpty(&size, None).unwrap();
        let side = || pty.slave.try_clone().unwrap();
        let command = run.command.env("TERM", "xterm-256color");
        let child = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        let (keyboard, (sender, output)) = (File::from(pty.master), channel());
        let (mut screen, mut bytes) = (keyboard.try_clone().unwrap(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = screen.read(&mut bytes) {
                let _ = sender.send(bytes[..count].to_vec());
            }
        });
        Self { child, keyboard, output, unread: Vec::new() }
    }

    /// Everything up to the next `text`, and that too.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                return String::from_utf8(self.unread.drain(..at + text.len()).collect()).unwrap();
            }
            let more = self.output.recv_timeout(Duration::from_secs(60));
            let more =
                more.unwrap_or_else(|_| panic!("no {text:?} in {:?}", String::from_utf8_lossy(&self.unread)));
            self.unread.extend(more);
        }
    }

    fn answer(&mut self, keys: &str) {
        self.until("> ");
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn seen(mut run: Pellucid, end: &str) -> String {
    Screen::open(&mut run).until(end)
}

#[test]
fn control_characters_are_escaped_on_a_terminal_and_exact_in_a_pipe() {
    let run = || pellucid("run Hi --choice").arg("a\x1b]0;x\x07\u{9b}b").env("NO_COLOR", "1");
    assert_eq!(run().exits(0).stdout, "a\x1b]0;x\x07\u{9b}b\n");
    assert_has(&seen(run(), "seed"), &[r"a\u001b]0;x\u0007\u009bb"]);
    assert_has(&seen(run().arg("--json"), " · seed"), &[r#""a\u001b]0;x\u0007\u009bb""#]);
    assert_has(&seen(pellucid("run -f").arg("\x1b[2Jgone"), "gone"), &[r"\u001b[2Jgone"]);
    assert!(!seen(pellucid("run --preset").arg("\x1b[2J\u{9b}"), "possible").contains(['\x1b', '\u{9b}']));
}

#[test]
fn bars_need_a_terminal_and_colour_honours_no_color() {
    let next = || pellucid("next --logits a=8,b=4.5 --seed 1");
    assert_has(&seen(next(), "picks"), &["█", "\x1b["]);
    let plain = seen(next().env("NO_COLOR", "1"), "picks");
    assert!(plain.contains('█') && !plain.contains('\x1b'), "{plain}");
    assert!(!next().exits(0).stdout.contains(['█', '\x1b']));
}

#[test]
fn color_by_marks_unlikely_tokens_and_has_a_legend() {
    // The random model finds every token unlikely.
    let screen = seen(pellucid("run Hi --choice qz --color-by probability"), "seed");
    assert_has(&screen, &["\x1b[48;5;202mq", "under 5%"]);
    assert!(!screen.contains("trace"));
}

#[test]
fn a_long_trace_folds_to_the_width_of_the_terminal() {
    let screen =
        seen(pellucid("run Hi --choice qz --trace 12 --top-k 2 --top-p 0.9").env("NO_COLOR", "1"), "seed");
    assert!(
        screen.contains("(constraint)") && screen.lines().all(|line| line.chars().count() <= 100),
        "{screen}"
    );
}

#[test]
fn a_terminal_is_never_waited_on_for_a_prompt() {
    assert_has(&seen(pellucid("run"), "pipe"), &["no text was given"]);
}

#[test]
fn ctrl_c_stops_a_reply_and_an_error_stops_a_line_but_neither_ends_the_conversation() {
    let mut chat = pellucid("chat --regex z+ --ignore-eos --context 64 --context-overflow drop_oldest");
    chat = chat.arg("--max-tokens").arg("200000").env("NO_COLOR", "1");
    let mut screen = Screen::open(&mut chat);
    screen.answer("Hi\r");
    screen.until("zzz");
    kill(Pid::from_raw(screen.child.id().try_into().unwrap()), Signal::SIGINT).unwrap();
    screen.until("stopped");
    screen.answer("/set top_p 7\r");
    screen.until("error:");
    screen.answer("/he\t\r");
    screen.until("least certain");
    screen.answer("\x04");
    assert!(screen.child.wait().unwrap().success());
}
