use serde_json::Value;
use tokio::time::Instant;

use super::*;
use crate::transport::fake::message;

fn mux() -> Arc<Mux> {
    Mux::new(None, Box::new(|_, _| {}))
}

fn sent(mux: &Mux) -> Vec<Value> {
    std::iter::from_fn(|| mux.outgoing.try_next()).map(|line| serde_json::from_slice(&line).unwrap()).collect()
}

fn elicitation(id: usize) -> Message {
    message(json!({"id": id, "method": "elicitation/create"}))
}

#[tokio::test(start_paused = true)]
async fn replies_find_their_requests_in_any_order() {
    let mux = mux();
    let mut first = mux.register(None).unwrap();
    let mut second = mux.register(None).unwrap();
    mux.receive(message(json!({"id": second.id.to_string(), "result": "second"})), None);
    mux.receive(message(json!({"id": 99, "result": "nobody's"})), None);
    mux.receive(message(json!({"id": first.id, "result": "first"})), None);

    assert_eq!((&mut first.reply).await.unwrap().unwrap(), Json::of("first"));
    assert_eq!((&mut second.reply).await.unwrap().unwrap(), Json::of("second"));
}

#[tokio::test(start_paused = true)]
async fn closing_fails_what_is_in_flight_as_lost_and_what_follows_as_not_sent() {
    let mux = mux();
    let mut pending = mux.register(None).unwrap();
    mux.close("it exited");

    assert!(matches!((&mut pending.reply).await.unwrap(), Err(UpstreamError::Lost(_))));
    assert!(matches!(mux.register(None), Err(UpstreamError::NotSent(_))));
}

#[test]
fn the_request_past_the_limit_is_refused_until_one_ends() {
    let mux = mux();
    let mut pending: Vec<_> = (0..MAX_IN_FLIGHT).map(|_| mux.register(None).unwrap()).collect();
    assert!(matches!(mux.register(None), Err(UpstreamError::Unusable(_))));
    pending.pop();
    assert!(mux.register(None).is_ok());
}

#[test]
fn a_flood_of_progress_keeps_its_last_value_and_drops_no_server_request() {
    let mux = mux();
    let pending = mux.register(Some(CallerId::unique())).unwrap();
    for step in 1..=1000 {
        let params = json!({"progressToken": pending.id, "progress": step});
        mux.receive(message(json!({"method": "notifications/progress", "params": params})), None);
    }
    mux.receive(elicitation(1), None);

    let progress: Vec<_> = std::iter::from_fn(|| pending.inbox.notifications.try_next()).collect();
    assert!(progress.len() <= 256);
    assert!(progress.last().unwrap().to_line().ends_with(b"\"progress\":1000}}\n"));
    assert_eq!(pending.inbox.requests.len(), 1);
}

#[test]
fn a_server_request_is_refused_when_two_callers_could_be_meant() {
    let mux = mux();
    let pending = [(); 2].map(|()| mux.register(Some(CallerId::unique())).unwrap());
    mux.receive(elicitation(1), None);
    mux.receive(elicitation(2), Some(pending[0].id));

    assert_eq!(sent(&mux)[0]["error"]["code"], RpcError::INVALID_REQUEST);
    assert_eq!(pending.each_ref().map(|pending| pending.inbox.requests.len()), [1, 0]);
}

#[test]
fn an_open_server_request_passes_to_the_callers_other_call_and_is_refused_with_the_last() {
    let mux = mux();
    let caller = Some(CallerId::unique());
    let older = mux.register(caller).unwrap();
    let newer = mux.register(caller).unwrap();
    mux.receive(elicitation(7), None);

    drop(newer);
    assert_eq!(older.inbox.requests.len(), 1);
    assert!(sent(&mux).is_empty());
    drop(older);
    assert_eq!(sent(&mux)[0]["id"], 7);
}

/// Limit: Messages that a server leaves unread
#[tokio::test(start_paused = true)]
async fn a_server_may_leave_8_mib_unread_for_30_seconds() {
    let answer = |bytes| Ok(Json::of(&"x".repeat(bytes)));
    // A message counts with its envelope, and 256 bytes more.
    let overhead = Message::Response { id: Json::NULL, outcome: answer(0) }.to_line().len() + 256;
    for (unread, milliseconds, ends) in
        [((8 << 20) - 1, 600_000, false), (8 << 20, 29_999, false), (8 << 20, 30_001, true)]
    {
        let mux = mux();
        mux.respond(Json::NULL, answer(unread - overhead));
        let reader = mux.clone();
        let _reading = AbortOnDropHandle::new(tokio::spawn(async move { reader.wait_until_ready().await }));

        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        mux.outgoing.try_next();
        tokio::time::sleep(Duration::from_secs(600)).await;
        assert_eq!(mux.has_ended(), ends, "{unread} bytes for {milliseconds} ms");
    }
}

/// Limit: Messages that a server leaves unread
#[tokio::test(start_paused = true)]
async fn a_server_that_never_reads_its_answers_is_disconnected() {
    let mux = mux();
    let began = Instant::now();
    let flood = async {
        for id in 0..1_000_000 {
            mux.receive(message(json!({"id": id, "method": "ping"})), None);
            mux.wait_until_ready().await;
        }
    };
    tokio::select! {
        reason = mux.ended() => assert!(reason.contains("limit of 8 MiB"), "{reason}"),
        () = flood => panic!("it was never cut off"),
    }
    assert_eq!(began.elapsed(), READ_TIMEOUT);
    assert!(mux.outgoing.len() > 3000);
}
