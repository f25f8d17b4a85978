use clotho_gateway_base::error::Delivery;
use clotho_gateway_base::net::NetworkPolicy;
use clotho_shared::config::ServerEntry;
use clotho_shared::json::Object;
use clotho_shared::variables::Environment;
use serde_json::{Value, json};

use super::relist::MAX_RELIST_BACKOFF;
use super::*;
use crate::pool::{Lease, Pool, Request, UpstreamOptions};
use crate::transport::fake::FakeServer;

struct Fixture {
    fake: Arc<FakeServer>,
    lease: Arc<Lease>,
    pool: Pool,
}

impl Fixture {
    /// The supervisor first runs when the test first waits.
    fn new(mut entry: Value) -> Self {
        entry["command"] = "fake".into();
        let fake = Arc::new(FakeServer::default());
        let options = UpstreamOptions { fake_server: Some(fake.clone()), ..UpstreamOptions::default() };
        let pool = Pool::new(UpstreamContext::new(None, None, Environment::default(), options));
        let lease = pool.lease(ServerSpec {
            name: "s".into(),
            source: "config.json".into(),
            is_home: true,
            entry: serde_json::from_value::<ServerEntry>(entry).unwrap(),
            folder: None,
            workspace: None,
            session: None,
            client_env: None,
            withheld: Arc::default(),
            network: NetworkPolicy::PublicOnly,
        });
        Self { fake, lease, pool }
    }

    fn server(&self) -> &Arc<Server> {
        &self.lease.server
    }

    fn tools(&self) -> Vec<String> {
        self.server().status().listing.tools.iter().map(|tool| tool.name.clone()).collect()
    }

    fn announce_change(&self) {
        self.fake.send(json!({"method": "notifications/tools/list_changed"}));
    }

    /// In tenths of a second.
    fn delays_between_starts(&self) -> Vec<u128> {
        self.fake.script().starts.windows(2).map(|pair| (pair[1] - pair[0]).as_millis() / 100).collect()
    }
}

async fn sleep_seconds(count: u64) {
    sleep(Duration::from_secs(count)).await;
}

#[tokio::test(start_paused = true)]
async fn the_delay_between_attempts_doubles_up_to_its_limit_and_a_crash_loop_is_named() {
    let fixture = Fixture::new(json!({}));
    fixture.fake.script().refuses_to_start = true;
    sleep_seconds(120).await;

    assert_eq!(fixture.delays_between_starts(), [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
    assert!(matches!(fixture.server().status().error, Some(UpstreamError::CrashLoop(_))));
}

#[tokio::test(start_paused = true)]
async fn a_call_cuts_the_delay_short_and_a_healthy_run_resets_it() {
    let fixture = Fixture::new(json!({}));
    fixture.fake.script().refuses_to_start = true;
    sleep_seconds(60).await;
    fixture.fake.script().refuses_to_start = false;
    timeout(MIN_BACKOFF_ON_DEMAND, fixture.server().wait_until_ready()).await.unwrap().unwrap();

    sleep_seconds(11).await;
    fixture.fake.exit();
    sleep_seconds(1).await;
    assert_eq!(fixture.delays_between_starts().last(), Some(&111));
    assert_eq!(fixture.server().state(), ServerState::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_in_flight_when_the_server_exited_is_not_sent_again() {
    let fixture = Fixture::new(json!({}));
    let exit = async {
        sleep_seconds(1).await;
        fixture.fake.exit();
        sleep_seconds(60).await;
    };
    let (outcome, ()) = tokio::join!(fixture.server().request(Request::new("tools/call", Object::default())), exit);

    assert_eq!(outcome.unwrap_err().delivery(), Delivery::Unknown);
    assert_eq!(fixture.fake.received("tools/call").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_change_is_listed_after_any_number_of_false_alarms() {
    let fixture = Fixture::new(json!({}));
    for _ in 0..5 {
        sleep_seconds(1).await;
        fixture.announce_change();
    }
    fixture.fake.script().tools = vec!["new"];
    fixture.announce_change();

    sleep(MAX_RELIST_BACKOFF).await;
    assert_eq!(fixture.tools(), ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_fails_is_tried_again() {
    let fixture = Fixture::new(json!({}));
    sleep_seconds(1).await;
    fixture.fake.script().tools = vec!["new"];
    fixture.fake.script().fails_listings = 2;
    fixture.announce_change();

    sleep(MAX_RELIST_BACKOFF).await;
    assert_eq!(fixture.tools(), ["new"]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_server_stops_and_the_next_call_starts_it() {
    let fixture = Fixture::new(json!({"idle_timeout": 60}));
    sleep_seconds(59).await;
    assert_eq!(fixture.server().state(), ServerState::Ready);
    sleep_seconds(600).await;
    assert_eq!(fixture.server().state(), ServerState::Idle);
    assert_eq!(fixture.fake.script().starts.len(), 1);

    fixture.server().wait_until_ready().await.unwrap();
    assert_eq!(fixture.fake.script().starts.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_the_waiting_call_and_the_server_is_tried_again() {
    let fixture = Fixture::new(json!({}));
    fixture.fake.script().panics_at_start = true;
    let error = timeout(Duration::from_secs(1), fixture.server().wait_until_ready()).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("internal error"), "{error}");

    fixture.fake.script().panics_at_start = false;
    sleep_seconds(1).await;
    assert_eq!(fixture.server().state(), ServerState::Ready);
}

#[tokio::test(start_paused = true)]
async fn the_server_stops_with_its_last_lease() {
    let Fixture { lease, pool, .. } = Fixture::new(json!({}));
    let server = lease.server.clone();
    let second = pool.lease(server.spec.clone());
    drop(lease);
    sleep_seconds(1).await;
    assert_eq!(server.state(), ServerState::Ready);

    drop(second);
    sleep_seconds(1).await;
    assert_eq!(server.state(), ServerState::Disabled);
}
