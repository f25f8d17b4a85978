//! One OTLP request over HTTP, and what its answer means.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use clotho_shared::blocking::run_blocking;
use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use prost::Message;
use reqwest::Response;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use tokio::sync::OnceCell;

use super::settings::Destination;
use crate::net::{self, NetworkPolicy};

const PROTOBUF: &str = "application/x-protobuf";
const MAX_ANSWER: usize = 1 << 20;

pub(super) struct Collector {
    destination: Destination,
    resource: ResourceAttributesWithSchema,
    client: OnceCell<reqwest::Client>,
}

/// Nothing of the collector's own text is kept, since it may repeat a key.
#[derive(Default)]
pub(super) struct Failure {
    pub(super) problem: String,
    pub(super) is_transient: bool,
    pub(super) retry_after: Option<Duration>,
    /// How many spans it refused, if it took the others.
    pub(super) rejected: Option<usize>,
}

impl Collector {
    pub(super) fn new(destination: Destination, resource: &Resource) -> Self {
        Self { destination, resource: resource.into(), client: OnceCell::new() }
    }

    pub(super) fn encode(&self, spans: Vec<SpanData>) -> Bytes {
        run_blocking(|| {
            let resource_spans = group_spans_by_resource_and_scope(spans, &self.resource);
            let body = ExportTraceServiceRequest { resource_spans }.encode_to_vec();
            if self.destination.uses_gzip { gzip(&body).into() } else { body.into() }
        })
    }

    pub(super) async fn send(&self, body: Bytes) -> Result<(), Failure> {
        let Destination { url, headers, uses_gzip, timeout } = &self.destination;
        // Only the user names a collector, and it is often on this machine.
        let client = self.client.get_or_try_init(|| NetworkPolicy::AnyAddress.client_for(url)).await;
        let client = client.map_err(|error| Failure { problem: format!("{error:#}"), ..Failure::default() })?;

        let mut request = client.post(url.clone()).header(CONTENT_TYPE, PROTOBUF).headers(headers.clone());
        if *uses_gzip {
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let response = request.body(body).timeout(*timeout).send().await.map_err(|error| unreachable(&error))?;
        if !response.status().is_success() {
            return Err(refusal(&response));
        }
        // A collector's user interface, or a login page, answers 200 to anything.
        if net::has_content_type(&response, "text/html") {
            let problem = "it answered with a web page; use its address for OTLP over HTTP, usually port 4318".into();
            return Err(Failure { problem, ..Failure::default() });
        }

        // The status has said that the spans arrived, so an answer that cannot be read loses nothing.
        let answer = net::read_body(response, MAX_ANSWER).await.unwrap_or_default();
        match rejected_spans(answer) {
            rejected @ Some(1..) => Err(Failure {
                problem: "it rejects some spans; see its own log".into(),
                rejected,
                ..Failure::default()
            }),
            _ => Ok(()),
        }
    }
}

fn unreachable(error: &reqwest::Error) -> Failure {
    let problem = format!("{}; check that it runs, and takes OTLP over HTTP at that port", net::cause(error));
    Failure { problem, is_transient: true, ..Failure::default() }
}

fn refusal(response: &Response) -> Failure {
    let status = response.status();
    let remedy = match status.as_u16() {
        401 | 403 => "check the key in OTEL_EXPORTER_OTLP_HEADERS",
        404 | 405 => {
            "check the path: /v1/traces is added to OTEL_EXPORTER_OTLP_ENDPOINT, and not to the one for traces"
        }
        413 => "lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE",
        415 => "check that it takes protobuf, and OTEL_EXPORTER_OTLP_COMPRESSION",
        _ => "see its own log",
    };
    Failure {
        problem: format!("it answered HTTP {status}; {remedy}"),
        is_transient: matches!(status.as_u16(), 429 | 502..=504),
        retry_after: net::retry_after(response),
        rejected: None,
    }
}

fn rejected_spans(answer: Bytes) -> Option<usize> {
    ExportTraceServiceResponse::decode(answer).ok()?.partial_success?.rejected_spans.try_into().ok()
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).and_then(|()| encoder.finish()).expect("writing to memory succeeds")
}
