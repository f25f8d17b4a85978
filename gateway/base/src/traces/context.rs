//! W3C Trace Context: the place in a trace that one process hands to the next.

use std::sync::Arc;

use clotho_shared::json::{Json, Object};
use clotho_shared::variables::Environment;
use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState};
use reqwest::header::HeaderMap;

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";
const BAGGAGE: &str = "baggage";
/// Each call of a pipeline repeats these fields, so a longer one is not passed on.
const MAX_FIELD_BYTES: usize = 8192;

/// The default is no trace, so a span under it starts one.
#[derive(Clone, Default)]
pub struct TraceContext {
    pub(super) span: Option<SpanContext>,
    /// These two are passed on as they were written.
    tracestate: Option<Arc<str>>,
    baggage: Option<Arc<str>>,
}

impl TraceContext {
    pub fn of_meta(meta: &Object) -> Self {
        Self::read(|field| meta.text(field))
    }

    pub fn of_headers(headers: &HeaderMap) -> Self {
        Self::read(|field| {
            let lines: Vec<_> = headers.get_all(field).iter().filter_map(|line| line.to_str().ok()).collect();
            Some(lines.join(","))
        })
    }

    pub fn of_environment(env: &Environment) -> Self {
        Self::read(|field| env.get(&field.to_uppercase()).map(Into::into))
    }

    /// For a process that outlives the command which started it, and so is no part of that command's trace.
    pub fn remove_from(env: &mut Environment) {
        for field in [TRACEPARENT, TRACESTATE, BAGGAGE] {
            env.remove(&field.to_uppercase());
        }
    }

    fn read(get: impl Fn(&str) -> Option<String>) -> Self {
        // A server may copy a field into a header.
        let is_one_line = |text: &str| !text.contains(|c: char| c.is_control() && c != '\t');
        let is_usable = |text: &String| (1..=MAX_FIELD_BYTES).contains(&text.len()) && is_one_line(text);
        let field = |name| get(name).map(|text| text.trim().to_owned()).filter(is_usable);
        let span = field(TRACEPARENT).and_then(|text| parse_traceparent(&text));
        Self {
            // It belongs to the trace that `traceparent` names.
            tracestate: field(TRACESTATE).filter(|_| span.is_some()).map(Into::into),
            baggage: field(BAGGAGE).map(Into::into),
            span,
        }
    }

    pub fn has_parent(&self) -> bool {
        self.span.is_some()
    }

    /// This context if it names a parent, or else the other.
    pub fn or(self, other: Self) -> Self {
        if self.has_parent() { self } else { Self { baggage: self.baggage.or(other.baggage), ..other } }
    }

    pub(super) fn moved_to(self, span: SpanContext) -> Self {
        Self { span: Some(span), ..self }
    }

    pub(super) fn write_to(&self, meta: &mut Object) {
        let Some(span) = &self.span else { return };
        let traceparent = format!("00-{}-{}-{:02x}", span.trace_id(), span.span_id(), span.trace_flags());
        meta.set(TRACEPARENT, Json::of(&traceparent));
        for (field, value) in [(TRACESTATE, &self.tracestate), (BAGGAGE, &self.baggage)] {
            match value {
                Some(text) => meta.set(field, Json::of(&**text)),
                None => _ = meta.take(field),
            }
        }
    }
}

/// The SDK's parser takes ids of any length, which would join a malformed value to a trace that nobody has.
fn parse_traceparent(text: &str) -> Option<SpanContext> {
    let mut parts = text.trim().split('-');
    let is_hex = |part: &str| part.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    let mut next_part = |digits: usize| parts.next().filter(|part| part.len() == digits && is_hex(part));

    let version = next_part(2)?;
    let trace = TraceId::from_hex(next_part(32)?).ok()?;
    let span = SpanId::from_hex(next_part(16)?).ok()?;
    let flags = TraceFlags::new(u8::from_str_radix(next_part(2)?, 16).ok()?);
    // A later version may add parts.
    if version == "ff" || (version == "00" && parts.next().is_some()) {
        return None;
    }
    Some(SpanContext::new(trace, span, flags & TraceFlags::SAMPLED, true, TraceState::NONE))
        .filter(SpanContext::is_valid)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VALID: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

    #[test]
    fn only_a_well_formed_traceparent_names_a_parent() {
        let later_version = format!("01{}-more", &VALID[2..]);
        for text in [VALID, &format!(" {VALID} "), &VALID.replace("-01", "-03"), &later_version] {
            assert!(parse_traceparent(text).is_some_and(|span| span.is_sampled()), "{text}");
        }

        let malformed = [
            VALID.to_uppercase(),
            format!("{VALID}-more"),
            format!("ff{}", &VALID[2..]),
            VALID.replace("-4b", "-"),
            VALID.replace("-4b", "-+b"),
            VALID.replace("00f067aa0ba902b7", "0000000000000000"),
            VALID.replace("-01", ""),
        ];
        for text in malformed {
            assert!(parse_traceparent(&text).is_none(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_read_is_written_the_same(text in "00-[0-9a-f]{31}1-[0-9a-f]{15}1-0[01]") {
            let given = Object::default().with(TRACEPARENT, Json::of(&text));
            let mut written = Object::default();
            TraceContext::of_meta(&given).write_to(&mut written);
            prop_assert_eq!(written.to_json(), given.to_json());
        }
    }
}
