//! OpenTelemetry's variables. The SDK would read only the process's own, and take its default for a wrong one.
//!
//! No error quotes an endpoint or a header, since either may hold a key.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clotho_shared::VERSION;
use clotho_shared::http_url;
use clotho_shared::text::one_line;
use clotho_shared::traces::{Variable, exporter_option, grpc_asked_by, variable};
use clotho_shared::variables::Environment;
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::Sampler;
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

const QUEUE_SIZES: RangeInclusive<usize> = 1..=65_536;
const MILLISECONDS: RangeInclusive<usize> = 0..=3_600_000;

pub(super) struct Settings {
    pub(super) destination: Destination,
    pub(super) batching: Batching,
    pub(super) sampler: Sampler,
    pub(super) resource: Resource,
}

pub(super) struct Destination {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) uses_gzip: bool,
    /// For one request.
    pub(super) timeout: Duration,
}

pub(super) struct Batching {
    pub(super) queue_size: usize,
    pub(super) batch_size: usize,
    pub(super) delay: Duration,
    /// For one batch, with its retries.
    pub(super) timeout: Duration,
}

impl Settings {
    pub(super) fn read(endpoint: Variable, env: &Environment) -> Result<Self> {
        refuse_unsupported(env)?;
        let destination = Destination {
            url: read_url(endpoint)?,
            headers: read_headers(exporter_option(env, "HEADERS"))?,
            uses_gzip: read_choice(exporter_option(env, "COMPRESSION"), &[("none", false), ("gzip", true)])?,
            timeout: read_timeout(exporter_option(env, "TIMEOUT"), 10_000)?,
        };

        let queue_size = read_number(variable(env, "OTEL_BSP_MAX_QUEUE_SIZE"), QUEUE_SIZES, 2048)?;
        let batch_size = read_number(variable(env, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), QUEUE_SIZES, 512)?;
        let batching = Batching {
            queue_size,
            batch_size: batch_size.min(queue_size),
            delay: read_duration(variable(env, "OTEL_BSP_SCHEDULE_DELAY"), 5000)?,
            timeout: read_timeout(variable(env, "OTEL_BSP_EXPORT_TIMEOUT"), 30_000)?,
        };
        Ok(Self { destination, batching, sampler: read_sampler(env)?, resource: read_resource(env)? })
    }
}

fn refuse_unsupported(env: &Environment) -> Result<()> {
    if let Some(Variable { name, .. }) = grpc_asked_by(env) {
        bail!("{name} is for gRPC, which is not supported; use http/protobuf and the HTTP port, usually 4318");
    }
    read_choice(exporter_option(env, "PROTOCOL"), &[("http/protobuf", ())])?;

    for (list, supported) in [("OTEL_TRACES_EXPORTER", "otlp"), ("OTEL_PROPAGATORS", "tracecontext")] {
        let Some(Variable { value, .. }) = variable(env, list) else { continue };
        let has_it = value.split(',').any(|item| item.trim().eq_ignore_ascii_case(supported));
        ensure!(
            has_it,
            "{list} is `{}`, but only {supported} is supported; add that, or unset it",
            one_line(value, 60)
        );
    }

    if let Some(Variable { name, .. }) = exporter_option(env, "CERTIFICATE") {
        bail!("{name} is not supported; unset it, and put that certificate in the daemon's SSL_CERT_FILE");
    }
    if let Some(Variable { name, .. }) = exporter_option(env, "CLIENT_CERTIFICATE") {
        bail!("{name} is not supported; unset it, and export through a local collector that has the certificate");
    }
    Ok(())
}

/// The variable for traces is the whole URL, and the one for all signals is its base.
fn read_url(Variable { name, value }: Variable) -> Result<Url> {
    let url = http_url::parse(value);
    let mut url = url.with_context(|| format!("{name} must be a URL that starts with http:// or https://"))?;
    if !name.contains("_TRACES_") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn read_headers(variable: Option<Variable>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let Some(variable) = variable else { return Ok(headers) };
    for (number, (name, value)) in (1..).zip(read_pairs(variable)?) {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) = header
            .with_context(|| format!("item {number} of {} has a character that no header may have", variable.name))?;
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}

/// `key=value,key=value`, with percent-encoding.
fn read_pairs(Variable { name, value }: Variable) -> Result<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let mut pairs = Vec::new();
    for (number, item) in (1..).zip(value.split(',').filter(|item| !item.trim().is_empty())) {
        let pair = item.split_once('=').filter(|(key, _)| !key.trim().is_empty());
        let (key, value) =
            pair.with_context(|| format!("item {number} of {name} is not KEY=VALUE; write a comma in a value as %2C"))?;
        pairs.push((decode(key), decode(value)));
    }
    Ok(pairs)
}

/// The first choice is the default.
fn read_choice<T: Clone>(variable: Option<Variable>, choices: &[(&str, T)]) -> Result<T> {
    let Some(Variable { name, value }) = variable else { return Ok(choices[0].1.clone()) };
    if let Some((_, chosen)) = choices.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(value)) {
        return Ok(chosen.clone());
    }
    let spellings: Vec<_> = choices.iter().map(|(spelling, _)| *spelling).collect();
    bail!("{name} is `{}`, but clotho takes only {}", one_line(value, 60), spellings.join(", "))
}

fn read_number(variable: Option<Variable>, range: RangeInclusive<usize>, default: usize) -> Result<usize> {
    let Some(Variable { name, value }) = variable else { return Ok(default) };
    let number = value.parse().ok().filter(|number| range.contains(number));
    number.with_context(|| {
        format!(
            "{name} is `{}`, but must be a whole number from {} to {}",
            one_line(value, 60),
            range.start(),
            range.end()
        )
    })
}

fn read_duration(variable: Option<Variable>, default_millis: usize) -> Result<Duration> {
    Ok(Duration::from_millis(read_number(variable, MILLISECONDS, default_millis)? as u64))
}

/// 0 stands for no limit, and gets the longest one.
fn read_timeout(variable: Option<Variable>, default_millis: usize) -> Result<Duration> {
    let timeout = read_duration(variable, default_millis)?;
    Ok(if timeout.is_zero() { Duration::from_millis(*MILLISECONDS.end() as u64) } else { timeout })
}

fn read_sampler(env: &Environment) -> Result<Sampler> {
    let kind = variable(env, "OTEL_TRACES_SAMPLER");
    let takes_ratio = kind.is_some_and(|kind| kind.value.to_ascii_lowercase().ends_with("traceidratio"));
    let ratio = match variable(env, "OTEL_TRACES_SAMPLER_ARG").filter(|_| takes_ratio) {
        Some(Variable { name, value }) => {
            let ratio = value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.with_context(|| format!("{name} is `{}`, but must be a number from 0 to 1", one_line(value, 60)))?
        }
        None => 1.0,
    };

    let parent_or = |root: Sampler| Sampler::ParentBased(Box::new(root));
    let samplers = [
        ("parentbased_always_on", parent_or(Sampler::AlwaysOn)),
        ("parentbased_always_off", parent_or(Sampler::AlwaysOff)),
        ("parentbased_traceidratio", parent_or(Sampler::TraceIdRatioBased(ratio))),
        ("always_on", Sampler::AlwaysOn),
        ("always_off", Sampler::AlwaysOff),
        ("traceidratio", Sampler::TraceIdRatioBased(ratio)),
    ];
    read_choice(kind, &samplers)
}

/// Of two values for one attribute, the later is kept.
fn read_resource(env: &Environment) -> Result<Resource> {
    let given = variable(env, "OTEL_RESOURCE_ATTRIBUTES").map(read_pairs).transpose()?.unwrap_or_default();
    let name = variable(env, "OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name.value.to_owned()));
    let resource = Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes([KeyValue::new("service.name", "clotho"), KeyValue::new("service.version", VERSION)])
        .with_attribute(KeyValue::new("service.instance.id", uuid::Uuid::new_v4().to_string()))
        .with_attributes(given.into_iter().map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(name);
    Ok(resource.build())
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_endpoint_for_all_signals_gets_a_path_added() {
        let url = |name, value| read_url(Variable { name, value }).unwrap().to_string();
        assert_eq!(url("OTEL_EXPORTER_OTLP_ENDPOINT", "http://a.invalid:1"), "http://a.invalid:1/v1/traces");
        assert_eq!(url("OTEL_EXPORTER_OTLP_ENDPOINT", "https://a.invalid/b/?k=1"), "https://a.invalid/b/v1/traces?k=1");
        assert_eq!(url("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://a.invalid"), "http://a.invalid/");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn encoded_pairs_are_read_back(pairs in prop::collection::vec((".{1,8}", ".{0,8}"), 0..4)) {
            let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            let items: Vec<_> = pairs.iter().map(|(key, value)| format!(" {} = {}", encode(key), encode(value))).collect();
            prop_assert_eq!(read_pairs(Variable { name: "", value: &items.join(",") }).unwrap(), pairs);
        }
    }
}
