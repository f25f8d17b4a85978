//! A collector of OTLP over HTTP, which keeps the spans that it is sent.

use std::io::Read;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use super::web::{Request, Response, Web, respond};
use super::{Value, World, eventually, json};

pub(crate) struct Collector(pub(crate) Web);

impl Collector {
    pub(crate) fn start() -> Self {
        Self::answering(|_| respond(200, &[], ""))
    }

    pub(crate) fn answering(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self(Web::start(answer))
    }

    /// The lines of a `.env` that sends spans here at once.
    pub(crate) fn dotenv(&self) -> String {
        format!("OTEL_EXPORTER_OTLP_ENDPOINT={}\nOTEL_BSP_SCHEDULE_DELAY=10\n", self.0.url(""))
    }

    pub(crate) fn attach(&self, world: &World, more: &str) {
        world.write("home/.env", self.dotenv() + more);
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.0.requests(|_| true)
    }

    /// Each span in OTLP's JSON, with its attributes and those of its `resource` as plain objects.
    pub(crate) fn spans(&self) -> Vec<Value> {
        let mut found = Vec::new();
        for group in self.requests().iter().flat_map(|request| items(&decode(request)["resourceSpans"])) {
            for mut span in items(&group["scopeSpans"]).iter().flat_map(|scope| items(&scope["spans"])) {
                span["attributes"] = as_object(&span["attributes"]);
                span["resource"] = as_object(&group["resource"]["attributes"]);
                found.push(span);
            }
        }
        found
    }

    /// Waits for the first span of that name.
    #[track_caller]
    pub(crate) fn span(&self, name: &str) -> Value {
        let is_wanted = |span: &Value| span["name"] == name;
        eventually(|| self.spans(), |spans| spans.iter().any(is_wanted)).into_iter().find(is_wanted).unwrap()
    }

    /// A span and those under it, in the order that they began, one to a line, each with its error.
    pub(crate) fn tree(&self, root: &str) -> String {
        let root = self.span(root);
        let mut spans = self.spans();
        spans.sort_by_key(|span| span["startTimeUnixNano"].to_string());
        outline(&root, &spans).join("\n")
    }
}

fn outline(span: &Value, all: &[Value]) -> Vec<String> {
    let error = span["attributes"]["error.type"].as_str().map(|kind| format!(" ({kind})")).unwrap_or_default();
    let mut lines = vec![format!("{}{error}", span["name"].as_str().unwrap())];
    let is_child = |other: &&Value| other["parentSpanId"] == span["spanId"] && other["traceId"] == span["traceId"];
    for child in all.iter().filter(is_child) {
        lines.extend(outline(child, all).iter().map(|line| format!("  {line}")));
    }
    lines
}

fn decode(request: &Request) -> Value {
    let mut body = request.body.to_vec();
    if request.header("content-encoding") == "gzip" {
        body.clear();
        flate2::read::GzDecoder::new(&*request.body).read_to_end(&mut body).unwrap();
    }
    assert_eq!(request.header("content-type"), "application/x-protobuf");
    json!(ExportTraceServiceRequest::decode(&*body).unwrap())
}

fn items(array: &Value) -> Vec<Value> {
    array.as_array().cloned().unwrap_or_default()
}

fn as_object(attributes: &Value) -> Value {
    let member = |attribute: &Value| {
        let value = attribute["value"].as_object().unwrap().values().next().unwrap();
        (attribute["key"].as_str().unwrap().to_owned(), value.clone())
    };
    Value::Object(items(attributes).iter().map(member).collect())
}
