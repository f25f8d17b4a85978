//! The `jq` verb. A program can loop, recurse or allocate without end, so it runs in a process of its own.

use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clotho_gateway_base::process::{ProcessGroup, output_of};
use clotho_gateway_base::timeouts::timeout;
use clotho_gateway_upstream::UpstreamContext;
use clotho_shared::UsageError;
use clotho_shared::json::Json;
use clotho_shared::text::one_line;
use jaq_core::load::{Arena, Error, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data};
use jaq_json::Val;
use regex::{Captures, Regex};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;

use super::MAX_VALUE;
use super::select::{is_path_char, select};

const MAX_SECONDS: u64 = 10;
const MAX_MEMORY: u64 = 1 << 30;

pub(super) async fn run(program: &str, input: &Json, context: &UpstreamContext) -> Result<Json> {
    let (program, is_path) = (program.trim(), program.trim().chars().all(is_path_char) && !program.contains(".."));
    if is_path && program.starts_with('.') {
        let picked = select(input, program);
        if picked.is_ok() || program.split('.').any(|key| key.parse::<usize>().is_ok()) {
            return picked;
        }
    }
    let late = |_| anyhow!("jq passed its time limit of {MAX_SECONDS} s");
    match timeout(Duration::from_secs(MAX_SECONDS), in_a_process(program, input, context)).await.map_err(late)? {
        // toolflow also takes `name` and `.content-type`, which are not jq.
        Err(error) if is_path && error.is::<UsageError>() => select(input, program).map_err(|_| error),
        outcome => outcome,
    }
}

async fn in_a_process(program: &str, input: &Json, context: &UpstreamContext) -> Result<Json> {
    let executable = context.executable.as_deref().context("jq needs the path of the clotho executable")?;
    let mut command = tokio::process::Command::new(executable);
    command.arg("run-jq").env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, _group) = ProcessGroup::spawn(&mut command, &context.reaper).context("cannot start jq")?;
    let job = [Json::of(program).as_bytes(), b"\n", input.as_bytes()].concat();
    child.stdin.take().context("no pipe")?.write_all(&job).await?;
    let ended = output_of(child, MAX_VALUE).await.context("jq was stopped")?;
    let said = String::from_utf8_lossy(&ended.stderr);
    let complaint = || format!("jq: {}", said.trim().trim_start_matches("error: "));
    match ended.status.code() {
        Some(0) => {}
        Some(2) => bail!(UsageError(complaint())),
        Some(1) if input.as_bytes().starts_with(b"\"") => bail!("{}; its input was text, not JSON", complaint()),
        Some(1) => bail!(complaint()),
        _ if said.contains("overflowed its stack") => bail!("jq recursed too deeply"),
        _ => bail!("jq passed its limit of {} MiB of memory, or {MAX_SECONDS} s", MAX_MEMORY >> 20),
    }
    let lines = ended.stdout.trim_ascii_end();
    let text = match lines.split(|byte| *byte == b'\n').collect::<Vec<_>>().as_slice() {
        [[]] => return Ok(Json::NULL),
        [only] => only.to_vec(),
        many => [b"[", many.join(&b',').as_slice(), b"]"].concat(),
    };
    Json::parse(text).ok().context("jq gave a value that JSON lacks, such as NaN")
}

/// The main function of that process: a program and a value on stdin, and one line for each output.
pub fn run_jq() -> Result<()> {
    // macOS refuses to limit memory; the time limit still holds there.
    for (resource, limit) in [(Resource::As, MAX_MEMORY), (Resource::Cpu, MAX_SECONDS + 1), (Resource::Core, 0)] {
        _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let mut job = String::new();
    std::io::stdin().read_to_string(&mut job)?;
    let (program, input) = job.split_once('\n').context("no input")?;
    let code = &*with_brackets(&serde_json::from_str::<String>(program)?);

    let expected = |what: &str, rest: &str| match rest {
        "" => format!("expected {what} at the end"),
        rest => format!("expected {what} at `{}`", one_line(rest, 40)),
    };
    let (arena, loader) =
        (Arena::default(), Loader::new(jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs())));
    let modules = loader.load(&arena, File { code, path: () }).map_err(|errors| {
        UsageError(match &errors[0].1 {
            Error::Io(_) => "a program cannot import modules".into(),
            Error::Lex(slips) => expected(slips[0].0.as_str(), slips[0].1),
            Error::Parse(slips) => expected(slips[0].0.as_str(), slips[0].1),
        })
    })?;
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let filter = Compiler::default().with_funs(functions).compile(modules).map_err(|errors| {
        let (name, kind) = &errors[0].1[0];
        UsageError(format!("there is no {} `{name}`", kind.as_str()))
    })?;

    let input = jaq_json::read::parse_single(input.as_bytes()).map_err(|error| anyhow!("{error}"))?;
    let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
    for output in filter.id.run((Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([])), input)) {
        match output.map_err(|exception| exception.get_err()) {
            Ok(value) => writeln!(stdout, "{value}")?,
            Err(Ok(error)) => bail!(one_line(&error.to_string(), 1000)),
            Err(Err(_)) => bail!("the program halted"),
        }
    }
    Ok(stdout.flush()?)
}

/// `.items.0` as jq spells it. The first choice passes over strings.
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
