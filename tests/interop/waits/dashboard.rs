//! How long the dashboard's codes, logins and sessions last, and how often it looks at files.

use super::*;
use crate::support::dashboard::{Page, log_in};

/// Limit: The dashboard's codes; its logins
#[test]
#[ignore = "interop"]
fn a_code_lasts_five_minutes_and_a_login_24_hours() {
    let world = World::new().capped();
    let clock = Clock::start(&world);
    let [early, late] = [(); 2].map(|()| world.ok("ui --no-browser"));

    // Each lifetime is rounded up to a whole second.
    clock.advance(299.5);
    let page = Page::at(&early);
    clock.advance(2.0);
    has(log_in(&late).1, &["has expired", "clotho ui"]);

    clock.advance(24.0 * 3600.0 - 2.5);
    page.ok("status", json!({}));
    // A new code keeps the port open.
    world.ok("ui --no-browser");
    clock.advance(2.0);
    has(page.error("status", json!({})), &["not logged in", "clotho ui"]);
}

/// Limit: A dashboard whose page is closed or hidden
#[test]
#[ignore = "interop"]
fn a_session_ends_ten_minutes_after_its_last_request_and_the_next_opens_another() {
    let world = World::new().capped();
    let clock = Clock::start(&world);
    let sessions = || world.json("status --json")["sessions"].take();
    let page = Page::open(&world);

    for _ in 0..2 {
        page.ok("revisions", json!({"topics": []}));
        clock.advance(599.5);
        sleep_seconds(0.2);
        assert_eq!(sessions(), 1);
    }

    // It is checked once a second.
    clock.advance(1.1);
    clock.advance(1.1);
    eventually(sessions, |sessions| *sessions == 0);
    page.ok("revisions", json!({"topics": []}));
    assert_eq!(sessions(), 1);
}

/// Limit: Files of runs, or of chats, that the dashboard looks at
#[test]
#[ignore = "interop"]
fn a_folder_of_10_000_files_is_looked_at_once_a_second() {
    let world = World::new().capped();
    let clock = Clock::start(&world);
    let page = Page::open(&world);

    for topic in ["runs", "chats"] {
        let folder = world.path(&format!("home/{topic}"));
        std::fs::create_dir_all(&folder).unwrap();
        for number in 0..10_000 {
            std::fs::File::create(folder.join(format!("{number}.jsonl"))).unwrap();
        }
        let revision = || page.ok("revisions", json!({"topics": [topic]}));
        let before = revision();

        std::fs::write(folder.join("0.jsonl"), "{}\n").unwrap();
        clock.expect_after(1.0, || revision() != before);
    }
}
