//! Which of OpenTelemetry's variables turn traces on or off. The gateway reads the others.

use crate::text::as_boolean;
use crate::variables::Environment;

pub const VARIABLE_PREFIX: &str = "OTEL_";

/// One variable that is set, and its value without the space around it.
#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub value: &'a str,
}

/// An empty variable counts as unset.
pub fn variable<'a>(env: &'a Environment, wanted: &str) -> Option<Variable<'a>> {
    let (name, value) = env.iter().find(|(name, _)| *name == wanted)?;
    Some(Variable { name, value: value.trim() }).filter(|variable| !variable.value.is_empty())
}

/// An option of the OTLP exporter, such as `TIMEOUT`. The variable for traces comes before the one for all signals.
pub fn exporter_option<'a>(env: &'a Environment, option: &str) -> Option<Variable<'a>> {
    let for_traces = variable(env, &format!("OTEL_EXPORTER_OTLP_TRACES_{option}"));
    for_traces.or_else(|| variable(env, &format!("OTEL_EXPORTER_OTLP_{option}")))
}

pub fn endpoint(env: &Environment) -> Option<Variable<'_>> {
    exporter_option(env, "ENDPOINT")
}

/// The variable that asks for gRPC. Many SDKs use that by default, so its usual port is enough.
pub fn grpc_asked_by(env: &Environment) -> Option<Variable<'_>> {
    match exporter_option(env, "PROTOCOL") {
        Some(protocol) => protocol.value.eq_ignore_ascii_case("grpc").then_some(protocol),
        None => endpoint(env).filter(|endpoint| endpoint.value.trim_end_matches('/').ends_with(":4317")),
    }
}

/// The variable that keeps traces off, whatever the endpoint is.
pub fn disabled_by(env: &Environment) -> Option<Variable<'_>> {
    let sdk = variable(env, "OTEL_SDK_DISABLED").filter(|disabled| as_boolean(disabled.value) == Some(true));
    sdk.or_else(|| variable(env, "OTEL_TRACES_EXPORTER").filter(|exporter| exporter.value.eq_ignore_ascii_case("none")))
}
