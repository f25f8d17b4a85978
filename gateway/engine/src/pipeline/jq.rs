//! The `jq` verb. A program can loop, recurse or allocate without end, so it runs in a separate process.

use std::io::{Read, Write};
use std::process::Output;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clotho_gateway_base::interpreter;
use clotho_gateway_base::process::output_of;
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_upstream::UpstreamContext;
use clotho_shared::UsageError;
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use jaq_core::load::{Arena, Error, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data};
use jaq_json::Val;
use regex::{Captures, Regex};
use tokio::io::AsyncWriteExt;

use super::select::{is_path_char, select};
use crate::script_calls::MAX_VALUE;

const MAX_SECONDS: u64 = 10;
const MAX_MEMORY: u64 = 1 << 30;

pub(super) async fn run(program: &str, input: &Json, context: &UpstreamContext) -> Result<Json> {
    let program = program.trim();
    let is_path = program.chars().all(is_path_char) && !program.contains("..");
    if is_path && program.starts_with('.') {
        let selected = select(input, program);
        let has_index = program.split('.').any(|key| key.parse::<usize>().is_ok());
        if selected.is_ok() || has_index {
            return selected;
        }
    }

    let Ok(result) = timeout(Duration::from_secs(MAX_SECONDS), run_in_process(program, input, context)).await else {
        bail!("jq passed its time limit of {MAX_SECONDS} s");
    };
    match result {
        // toolflow also accepts `name` and `.content-type`, which are not jq.
        Err(error) if is_path && error.is::<UsageError>() => select(input, program).map_err(|_| error),
        result => result,
    }
}

async fn run_in_process(program: &str, input: &Json, context: &UpstreamContext) -> Result<Json> {
    let started = interpreter::spawn(&["run-jq"], context.executable.as_deref(), &context.reaper);
    let (mut child, _group) = started.context("cannot start jq")?;

    let job = [Json::of(program).as_bytes(), b"\n", input.as_bytes()].concat();
    child.stdin.take().context("jq has no stdin")?.write_all(&job).await?;
    let output = output_of(child, MAX_VALUE).await.context("jq was stopped")?;

    check_exit(&output, input)?;
    parse_outputs(&output.stdout)
}

fn check_exit(output: &Output, input: &Json) -> Result<()> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let message = || format!("jq: {}", stderr.trim().trim_start_matches("error: "));
    match output.status.code() {
        Some(0) => Ok(()),
        Some(2) => bail!(UsageError(message())),
        Some(1) if input.as_bytes().starts_with(b"\"") => bail!("{}; its input was text, not JSON", message()),
        Some(1) => bail!(message()),
        _ if stderr.contains("overflowed its stack") => bail!("jq recursed too deeply"),
        _ => bail!("jq passed its limit of {} MiB of memory, or {MAX_SECONDS} s", MAX_MEMORY >> 20),
    }
}

/// No output is null, and several are an array.
fn parse_outputs(stdout: &[u8]) -> Result<Json> {
    let lines: Vec<_> = stdout.trim_ascii_end().split(|byte| *byte == b'\n').collect();
    let text = match lines.as_slice() {
        [[]] => return Ok(Json::NULL),
        [only] => only.to_vec(),
        many => [b"[", many.join(&b',').as_slice(), b"]"].concat(),
    };
    Json::parse(text).ok().context("jq gave a value that JSON lacks, such as NaN")
}

/// The main function of the jq process. It reads a program and a value from stdin, and prints a line for each output.
pub fn run_jq() -> Result<()> {
    interpreter::restrict(MAX_MEMORY, MAX_SECONDS + 1);

    let mut job = String::new();
    std::io::stdin().read_to_string(&mut job)?;
    let (program, input) = job.split_once('\n').context("no input")?;
    let code = &*with_brackets(&serde_json::from_str::<String>(program)?);

    let arena = Arena::default();
    let loader = Loader::new(jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()));
    let modules = loader.load(&arena, File { code, path: () }).map_err(|errors| syntax_error(&errors[0].1))?;
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let filter = Compiler::default().with_funs(functions).compile(modules).map_err(|errors| {
        let (name, kind) = &errors[0].1[0];
        UsageError(format!("there is no {} `{name}`", kind.as_str()))
    })?;

    let input = jaq_json::read::parse_single(input.as_bytes()).map_err(|error| anyhow!("{error}"))?;
    let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
    let context = Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([]));
    for output in filter.id.run((context, input)) {
        match output.map_err(|exception| exception.get_err()) {
            Ok(value) => writeln!(stdout, "{value}")?,
            Err(Ok(error)) => bail!(one_line(&error.to_string(), 1000)),
            Err(Err(_)) => bail!("the program halted"),
        }
    }
    Ok(stdout.flush()?)
}

fn syntax_error(error: &Error<&str>) -> UsageError {
    let (expected, rest) = match error {
        Error::Io(_) => return UsageError("a program cannot import modules".into()),
        Error::Lex(errors) => (errors[0].0.as_str(), errors[0].1),
        Error::Parse(errors) => (errors[0].0.as_str(), errors[0].1),
    };
    if rest.is_empty() {
        return UsageError(format!("expected {expected} at the end"));
    }
    UsageError(format!("expected {expected} at `{}`", one_line(rest, 40)))
}

/// Rewrites `.items.0` as `.items[0]`. The pattern's first alternative skips string literals.
fn with_brackets(program: &str) -> String {
    static INDEXED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|(\.[A-Za-z_]\w*|\])((?:\.\d+\b)+)"#).expect("the pattern is valid")
    });
    let rewrite = |found: &Captures| match found.get(1).zip(found.get(2)) {
        Some((head, indices)) => format!("{}[{}]", head.as_str(), indices.as_str()[1..].replace('.', "][")),
        None => found[0].to_owned(),
    };
    INDEXED.replace_all(program, rewrite).into()
}
