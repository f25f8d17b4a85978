//! `!command`: runs in the user's own shell, on the terminal. The model gets the output with the next message.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use clotho_shared::bail_usage;
use clotho_shared::text::printable;
use clotho_shared::wire::SHELL_COMMAND;
use regex::Regex;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use crate::app::App;
use crate::commands::interruptible;
use crate::terminal::modes::{SavedModes, wait_for_foreground};
use crate::terminal::{Pasted, TypedLine};
use crate::{Exit, terminal};

const HEAD_BYTES: usize = 8 << 10;
const TAIL_BYTES: usize = 24 << 10;
const MAX_UNSENT: usize = 10;
/// What a pipe can hold when the command ends. More than that is from something that it left running.
const MAX_PIPE_BYTES: usize = 1 << 20;

/// Whether a line that starts with `!` is a command. Pasted text may only happen to start so, as Markdown's images do.
pub(super) async fn is_meant(app: &mut App, line: &TypedLine) -> Result<bool> {
    if line.pasted != Pasted::Start && !line.text.trim_end().contains('\n') {
        return Ok(true);
    }

    let question = "That starts with !. [r] run it in your shell  [s] send it to the model:";
    let ask = async |app: &mut App| loop {
        match app.input.ask(question).await?.to_lowercase().as_str() {
            "r" | "run" => return Ok(true),
            "s" | "send" => return Ok(false),
            _ => {}
        }
    };
    let answer = interruptible(app, ask).await;
    if answer.is_err() {
        app.input.typeahead.put_back(line.clone());
    }
    answer
}

pub(super) async fn run(app: &mut App, command: &str) -> Result<()> {
    if command.is_empty() {
        bail_usage!("type a command after the !, as in `!git status`");
    }

    app.input.stop_listening().await;
    wait_for_foreground();
    let saved_modes = SavedModes::new();
    let mut output = Output::default();
    let status = run_in_shell(command, &mut output).await?;
    drop(saved_modes);

    if !output.is_at_line_start {
        terminal::write("\n");
    }
    let mut text = output.for_model();
    if !status.success() {
        terminal::note(&format!("[{status}]"));
        text += &format!("[{status}]");
    }

    if app.unsent.len() == MAX_UNSENT {
        app.unsent.remove(0);
        terminal::warning(&format!("the model gets only the last {MAX_UNSENT} commands"));
    }
    app.unsent.push(json!({"type": "text", "text": text.trim_end(), "_meta": {SHELL_COMMAND: command}}));
    if status.success() { Ok(()) } else { Err(Exit::FAILED.into()) }
}

/// The command shares our job, so it reads the terminal and gets its Ctrl-C and Ctrl-Z.
async fn run_in_shell(command: &str, output: &mut Output) -> Result<ExitStatus> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let (mut child, mut pipe) = spawn(command)?;

    let mut chunk = vec![0; 64 << 10];
    let mut was_interrupted = false;
    let status = loop {
        tokio::select! {
            biased;
            _ = interrupts.recv() => {
                // The terminal has echoed `^C`.
                output.is_at_line_start = false;
                if std::mem::replace(&mut was_interrupted, true) {
                    _ = child.start_kill();
                }
            }
            status = child.wait() => break status?,
            length = read_some(&mut pipe, &mut chunk) => {
                // The runtime takes signals between tasks, and two that wait there count as one.
                tokio::task::yield_now().await;
                output.add(&chunk[..length]);
            }
        }
    };
    // Ctrl-C may have ended it before we saw the signal.
    output.is_at_line_start &= status.code().is_some();

    let end = output.total + MAX_PIPE_BYTES;
    while output.total < end
        && let Ok(length @ 1..) = rustix::io::read(&pipe, &mut chunk[..])
    {
        output.add(&chunk[..length]);
    }
    // What it left running, as in `!server &`, would die of a closed pipe.
    tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
    Ok(status)
}

/// One pipe takes stdout and stderr, which keeps them in order.
fn spawn(command: &str) -> Result<(Child, Receiver)> {
    let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into());
    let (reader, writer) = std::io::pipe()?;
    let child = Command::new(&shell).args(["-c", command]).stdout(writer.try_clone()?).stderr(writer).spawn();
    let child = child.with_context(|| format!("cannot start your shell, {}; check $SHELL", shell.display()))?;
    Ok((child, Receiver::from_owned_fd(OwnedFd::from(reader))?))
}

/// Never returns once the pipe has ended.
async fn read_some(pipe: &mut Receiver, chunk: &mut [u8]) -> usize {
    match pipe.read(chunk).await {
        Ok(length @ 1..) => length,
        _ => std::future::pending().await,
    }
}

/// Shows all of a command's output, and keeps its start and its end.
struct Output {
    head: Vec<u8>,
    tail: Vec<u8>,
    total: usize,
    is_at_line_start: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self { head: Vec::new(), tail: Vec::new(), total: 0, is_at_line_start: true }
    }
}

impl Output {
    /// It is shown as it is, as in the user's shell, or an editor that `git commit` opens could not draw.
    fn add(&mut self, bytes: &[u8]) {
        let mut stdout = std::io::stdout();
        _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
        self.is_at_line_start = bytes.ends_with(b"\n");
        self.keep(bytes);
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    fn for_model(&self) -> String {
        if self.total <= HEAD_BYTES + TAIL_BYTES {
            return as_seen(&[&self.head[..], &self.tail].concat());
        }

        // A secret that was cut in two would not be redacted, so no word is.
        let head_end = self.head.iter().rposition(u8::is_ascii_whitespace).unwrap_or(0);
        let tail_start = self.tail.iter().position(u8::is_ascii_whitespace).map_or(TAIL_BYTES, |space| space + 1);
        let (head, tail) = (&self.head[..head_end], &self.tail[tail_start..]);
        format!(
            "{}[{} bytes are left out here]\n{}",
            as_seen(head),
            self.total - head.len() - tail.len(),
            as_seen(tail)
        )
    }
}

/// The lines that stay on a screen: not what a full-screen program drew, nor a progress bar's earlier states.
fn as_seen(bytes: &[u8]) -> String {
    static FULL_SCREEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)\x1b\[\?1049h.*?(\x1b\[\?1049l|$)").expect("the pattern is valid"));

    let text = String::from_utf8_lossy(bytes);
    let text = FULL_SCREEN.replace_all(&text, "");
    let last_state = |line: &str| printable(line.rsplit('\r').find(|state| !state.is_empty()).unwrap_or_default());
    text.lines().map(|line| last_state(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_gets_what_stays_on_the_screen() {
        let output = b"\x1b[31mred\x1b[0m\r\n1%\r100%\r\n\x1b[?1049han editor\n\x1b[?1049lsaved";
        assert_eq!(as_seen(output), "red\n100%\nsaved\n");
    }

    #[test]
    fn long_output_is_cut_between_words() {
        let mut output = Output::default();
        for _ in 0..10_000 {
            output.keep(b"a-secret-value\n");
        }
        let text = output.for_model();
        let others: Vec<_> = text.lines().filter(|line| *line != "a-secret-value").collect();
        assert_eq!(others, ["[117241 bytes are left out here]"]);
    }
}
