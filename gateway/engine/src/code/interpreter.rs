//! The process that runs one script. All that it can do is to write lines to the daemon, and read the answers.

use std::io::{BufRead, BufReader, Stdin, Write, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clotho_gateway_base::interpreter;
use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Function, Module, Object, Runtime, Value};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;

use super::failure::{Cause, Failure};
use super::limits::{GRACE_PERIOD, MAX_CALLS, MAX_CPU_SECONDS, MAX_HEAP, MAX_LOGS, MAX_OWN_TIME, MAX_STACK};
use super::source;
use crate::script_calls::{MAX_CONCURRENCY, MAX_VALUE};

pub const SUBCOMMAND: &str = "run-code";

/// QuickJS keeps to its own limit. This one is for the process around it.
const MAX_ADDRESS_SPACE: u64 = 1 << 30;

/// Each imports only those before it. Their folder keeps a script's `import("tools.js")` from finding one.
const MODULES: [(&str, &str); 3] = [
    ("<runtime>/values.js", include_str!("runtime/values.js")),
    ("<runtime>/timers.js", include_str!("runtime/timers.js")),
    ("<runtime>/tools.js", include_str!("runtime/tools.js")),
];
const MAIN_MODULE: &str = include_str!("runtime/main.js");

/// The main function of the process.
pub fn run_interpreter() -> Result<()> {
    let is_out_of_time = interpreter::cpu_limit_flag()?;
    interpreter::restrict(MAX_ADDRESS_SPACE, MAX_CPU_SECONDS);

    // The size of the main thread's stack is the user's setting.
    let thread = std::thread::Builder::new().stack_size(2 * MAX_STACK).spawn(move || interpret(&is_out_of_time))?;
    thread.join().map_err(|_| anyhow!("the interpreter panicked"))?
}

fn interpret(is_out_of_time: &Arc<AtomicBool>) -> Result<()> {
    let mut input = BufReader::new(stdin());
    let code: String = serde_json::from_str(&read_line(&mut input))?;

    let runtime = Runtime::new()?;
    runtime.set_memory_limit(MAX_HEAP);
    runtime.set_max_stack_size(MAX_STACK);
    let flag = is_out_of_time.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || flag.load(Ordering::Relaxed))));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
        if let Some(track) = ctx.userdata::<Function>() {
            _ = track.call::<_, ()>((promise, reason, is_handled));
        }
    })));

    Context::full(&runtime)?.with(|ctx| {
        let Err(error) = run_event_loop(&ctx, &code, &mut input);
        let mut failure = failure_of(&ctx, error);
        if is_out_of_time.load(Ordering::Relaxed) {
            failure.cause = Cause::ComputingTime;
        }
        finish(json!({"failed": failure}).to_string());
        Ok(())
    })
}

/// `main.js` ends the process when the script ends. This returns only with an error that JavaScript could not report.
fn run_event_loop(ctx: &Ctx, code: &str, input: &mut BufReader<Stdin>) -> rquickjs::Result<std::convert::Infallible> {
    for (name, text) in MODULES {
        Module::declare(ctx.clone(), name, text)?;
    }
    let (main, evaluated) = Module::declare(ctx.clone(), "<runtime>/main.js", MAIN_MODULE)?.eval()?;
    evaluated.finish::<()>()?;
    _ = ctx.store_userdata(main.get::<_, Function>("trackRejection")?);

    let start: Function = main.get("start")?;
    let step: Function = start.call((host(ctx)?, source::as_expression(code), source::as_body(code)))?;
    let mut answer = None;
    loop {
        // Promise jobs come before the next answer or timer, as everywhere in JavaScript.
        if let Err(error) = ctx.drain_jobs() {
            return Err(error.into_value(ctx).map_or(rquickjs::Error::Unknown, |thrown| ctx.throw(thrown)));
        }
        let milliseconds: f64 = step.call((answer.take(),))?;
        if milliseconds >= 0.0 && wait_for_input(input, Duration::try_from_secs_f64(milliseconds / 1000.0).ok()) {
            answer = Some(read_line(input));
        }
    }
}

/// All that the runtime gets from outside JavaScript.
fn host<'js>(ctx: &Ctx<'js>) -> rquickjs::Result<Object<'js>> {
    let limits = json!({
        "calls": MAX_CALLS,
        "concurrency": MAX_CONCURRENCY,
        "logs": MAX_LOGS,
        "value": MAX_VALUE,
        "ownTime": MAX_OWN_TIME.as_millis(),
        "gracePeriod": GRACE_PERIOD.as_millis(),
    });
    let host = Object::new(ctx.clone())?;
    host.set("limits", ctx.json_parse(limits.to_string())?)?;
    host.set("send", Function::new(ctx.clone(), send)?)?;
    host.set("finish", Function::new(ctx.clone(), finish)?)?;
    host.set("compile", Function::new(ctx.clone(), compile)?)?;
    Ok(host)
}

fn compile(ctx: Ctx<'_>, text: String) -> rquickjs::Result<Value<'_>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(source::FILE_NAME.into());
    ctx.eval_with_options(text, options)
}

fn failure_of(ctx: &Ctx, error: rquickjs::Error) -> Failure {
    if !error.is_exception() {
        return Failure::other(error.to_string());
    }
    // With no memory left for an error, QuickJS throws null.
    let Some(exception) = ctx.catch().into_exception() else { return Cause::Memory.into() };
    let cause = match exception.message() {
        Some(message) if !["out of memory", "string too long"].contains(&message.as_str()) => Cause::Thrown(message),
        _ => Cause::Memory,
    };
    Failure { cause, stack: exception.stack().unwrap_or_default() }
}

fn wait_for_input(input: &BufReader<Stdin>, limit: Option<Duration>) -> bool {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    let is_ready =
        || poll(&mut [PollFd::new(input.get_ref(), PollFlags::IN)], limit.as_ref()).is_ok_and(|ready| ready > 0);
    !input.buffer().is_empty() || is_ready()
}

/// The process ends with the daemon's interest in it.
fn read_line(input: &mut BufReader<Stdin>) -> String {
    let mut line = String::new();
    if !matches!(input.read_line(&mut line), Ok(1..)) {
        std::process::exit(1);
    }
    line
}

fn send(line: String) {
    if stdout().write_all((line + "\n").as_bytes()).is_err() {
        std::process::exit(1);
    }
}

fn finish(line: String) {
    send(line);
    std::process::exit(0);
}
