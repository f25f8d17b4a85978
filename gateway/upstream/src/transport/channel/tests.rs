use async_trait::async_trait;
use clotho_gateway_base::caller::CallerId;
use serde_json::Value;

use super::*;
use crate::transport::fake::FakeServer;

const LIMIT: Duration = Duration::from_secs(10);
const ANSWER_DELAY: Duration = Duration::from_secs(600);

struct SlowUser(CallerId);

#[async_trait]
impl Caller for SlowUser {
    fn id(&self) -> CallerId {
        self.0
    }

    fn name(&self) -> &str {
        "test"
    }

    async fn answer(&self, _: &str, _: Json) -> Result<Json, RpcError> {
        sleep(ANSWER_DELAY).await;
        Ok(Json::of("yes"))
    }
}

/// Makes a call with the id 1 while the server follows its script. Returns the outcome and the whole seconds it took.
async fn call(server: &Arc<FakeServer>, script: impl Future<Output = ()>) -> (Result<Json, UpstreamError>, u64) {
    let mux = Mux::new(None, Box::new(|_, _| {}));
    server.start(&mux);
    let channel = Arc::new(Channel {
        transport: Transport::Fake(server.clone()),
        mux,
        client_name: String::new(),
        root: None,
        shows_apps: true,
    });
    tokio::spawn(channel.clone().send_outgoing());

    let began = Instant::now();
    let params = Object::default();
    let caller = SlowUser(CallerId::unique());
    let exchange = async {
        let exchange = Exchange { caller: Some(&caller), ..Exchange::new("tools/call", &params, LIMIT) };
        let outcome = channel.exchange(exchange).await;
        (outcome, began.elapsed().as_secs())
    };
    let (ended, ()) = tokio::join!(biased; exchange, script);
    sleep(Duration::from_millis(1)).await;
    ended
}

fn reply() -> Value {
    json!({"id": 1, "result": "done"})
}

#[tokio::test(start_paused = true)]
async fn silence_ends_in_a_timeout_and_a_cancellation() {
    let server = Arc::default();
    let (outcome, seconds) = call(&server, async {}).await;

    assert!(matches!(outcome, Err(UpstreamError::TimedOut(LIMIT))));
    assert_eq!(seconds, 10);
    assert_eq!(server.received("notifications/cancelled")[0]["params"], json!({"requestId": 1}));
}

#[tokio::test(start_paused = true)]
async fn progress_restarts_the_timeout_and_a_log_message_does_not() {
    for (method, expected_seconds) in [("notifications/progress", 27), ("notifications/message", 10)] {
        let server: Arc<FakeServer> = Arc::default();
        let script = async {
            for _ in 0..3 {
                sleep(Duration::from_secs(9)).await;
                server.send(json!({"method": method, "params": {"progressToken": 1}}));
            }
            server.send(reply());
        };
        assert_eq!(call(&server, script).await.1, expected_seconds, "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_timeout_is_suspended_while_the_user_answers() {
    let server: Arc<FakeServer> = Arc::default();
    let script = async {
        server.send(json!({"id": "q", "method": "elicitation/create"}));
        sleep(ANSWER_DELAY + LIMIT / 2).await;
        server.send(reply());
    };

    assert_eq!(call(&server, script).await.0.unwrap(), Json::of("done"));
    assert_eq!(server.received(Value::Null), [json!({"jsonrpc": "2.0", "id": "q", "result": "yes"})]);
    assert!(server.received("notifications/cancelled").is_empty());
}

#[tokio::test(start_paused = true)]
async fn server_requests_past_the_limit_are_queued_and_refused_when_the_reply_arrives() {
    let server: Arc<FakeServer> = Arc::default();
    let script = async {
        for id in 0..3 * MAX_OPEN_REQUESTS {
            server.send(json!({"id": id, "method": "elicitation/create"}));
        }
        sleep(ANSWER_DELAY * 3 / 2).await;
        server.send(reply());
    };
    call(&server, script).await.0.unwrap();

    let answers = server.received(Value::Null);
    assert_eq!(answers.len(), 3 * MAX_OPEN_REQUESTS);
    assert_eq!(answers.iter().filter(|answer| answer["result"] == "yes").count(), MAX_OPEN_REQUESTS);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_read_just_after_a_pause_of_the_process_is_no_timeout() {
    let server: Arc<FakeServer> = Arc::default();
    let script = async {
        tokio::time::advance(LIMIT * 6).await;
        sleep(Duration::from_millis(500)).await;
        server.send(reply());
    };
    assert_eq!(call(&server, script).await.0.unwrap(), Json::of("done"));
}
