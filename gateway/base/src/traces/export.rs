//! The queue of spans that have ended, and the task that exports them in batches. A call only ever adds to the queue.

use std::sync::{Arc, Once};
use std::time::Duration;

use clotho_shared::VERSION;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span, SpanData, SpanProcessor};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::collector::Collector;
use super::health::Health;
use super::settings::{Batching, Settings};
use crate::backoff::Backoff;

const MAX_ATTEMPTS: usize = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// How long a stop waits for the spans of work that it has just cancelled.
const LAST_SPANS_TIMEOUT: Duration = Duration::from_millis(100);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// A collector that is failing already is not worth as long a wait.
const FAILING_FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// Returns a tracer with the future that exports its spans, which ends after the tracer and its last span have.
pub(super) fn start(
    settings: Settings,
    closing: CancellationToken,
) -> (SdkTracer, Arc<Health>, impl Future<Output = ()>) {
    let Settings { destination, batching, sampler, resource } = settings;
    let health = Arc::new(Health::new(destination.url.origin().ascii_serialization()));
    let collector = Collector::new(destination, &resource);

    let (sender, spans) = mpsc::channel(batching.queue_size);
    let queue = Queue { sender, health: health.clone(), overflow_warning: Once::new() };
    let provider =
        SdkTracerProvider::builder().with_sampler(sampler).with_resource(resource).with_span_processor(queue).build();
    let tracer = provider.tracer_with_scope(InstrumentationScope::builder("clotho").with_version(VERSION).build());

    let exporter = Exporter { collector, batching, health: health.clone(), closing };
    (tracer, health, Box::pin(exporter.run(spans)))
}

struct Queue {
    sender: Sender<SpanData>,
    health: Arc<Health>,
    overflow_warning: Once,
}

impl std::fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Queue")
    }
}

impl SpanProcessor for Queue {
    fn on_start(&self, _span: &mut Span, _parent: &Context) {}

    fn on_end(&self, span: SpanData) {
        if let Err(TrySendError::Full(_)) = self.sender.try_send(span) {
            self.health.count_lost(1);
            self.overflow_warning.call_once(|| {
                tracing::warn!("spans are lost because their queue is full; `clotho status` counts them");
            });
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    /// Dropping the sender is what tells the exporter to finish.
    fn shutdown_with_timeout(&self, _timeout: Duration) -> OTelSdkResult {
        Ok(())
    }
}

struct Exporter {
    collector: Collector,
    batching: Batching,
    health: Arc<Health>,
    closing: CancellationToken,
}

impl Exporter {
    async fn run(self, mut spans: Receiver<SpanData>) {
        let export_all = async {
            while let Some(batch) = self.next_batch(&mut spans).await {
                self.export(batch).await;
            }
        };
        let flush_deadline = async {
            self.closing.cancelled().await;
            sleep(if self.health.is_failing() { FAILING_FLUSH_TIMEOUT } else { FLUSH_TIMEOUT }).await;
        };
        tokio::select! {
            () = export_all => {}
            () = flush_deadline => self.health.fail("it did not take the last spans before the gateway stopped"),
        }
    }

    /// The delay starts with a batch's first span, so an idle gateway has no timer.
    async fn next_batch(&self, spans: &mut Receiver<SpanData>) -> Option<Vec<SpanData>> {
        let mut batch = Vec::new();
        let fill = async {
            batch.push(spans.recv().await?);
            let add_more = async {
                while let room @ 1.. = self.batching.batch_size - batch.len() {
                    if spans.recv_many(&mut batch, room).await == 0 {
                        return;
                    }
                }
            };
            timeout(self.batching.delay, add_more).await.ok()
        };
        let stop = async {
            self.closing.cancelled().await;
            sleep(LAST_SPANS_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            _ = fill => {}
            () = stop => spans.close(),
        }
        (!batch.is_empty()).then_some(batch)
    }

    async fn export(&self, batch: Vec<SpanData>) {
        let count = batch.len();
        let accepted = timeout(self.batching.timeout, self.send_with_retries(batch)).await.unwrap_or_else(|_| {
            if !self.health.is_failing() {
                self.health.fail("it did not answer within OTEL_BSP_EXPORT_TIMEOUT");
            }
            0
        });
        self.health.count_exported(accepted);
        self.health.count_lost(count - accepted);
    }

    /// Returns how many of the spans the collector took.
    async fn send_with_retries(&self, batch: Vec<SpanData>) -> usize {
        let count = batch.len();
        let body = self.collector.encode(batch);
        let mut backoff = Backoff::new(FIRST_BACKOFF, MAX_BACKOFF);
        for attempt in 1.. {
            let Err(failure) = self.collector.send(body.clone()).await else {
                self.health.succeed();
                return count;
            };
            self.health.fail(&failure.problem);
            if let Some(rejected) = failure.rejected {
                return count.saturating_sub(rejected);
            }
            if !failure.is_transient || attempt == MAX_ATTEMPTS || self.closing.is_cancelled() {
                break;
            }
            // A stop cuts the wait short, for one last attempt.
            let delay = backoff.next_delay().max(failure.retry_after.unwrap_or_default());
            self.closing.run_until_cancelled(sleep(delay)).await;
        }
        0
    }
}
