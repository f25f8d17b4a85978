//! The built-in tools.

use crate::pipelines::{fails, value};
use crate::support::web::{Web, respond};
use crate::support::*;

/// Without optimisation, 16 MiB take seconds to pass through the daemon.
pub(super) fn run_slow(world: &World, line: &str) -> Outcome {
    world.spawn(line).finish_within(180)
}

/// Limit: `read`, `edit`
#[test]
fn read_and_edit_take_a_file_of_16_mib() {
    let world = World::new().capped();
    let of_size = |bytes: usize| "first\n".to_owned() + &"x".repeat(bytes - "first\n".len());

    world.write("work/a", of_size(16 << 20));
    assert_eq!(run_slow(&world, "call read path=a").ok().len(), 16 << 20);
    run_slow(&world, "call edit path=a old_string=first new_string=FIRST").ok();
    run_slow(&world, "call edit path=a old_string=FIRST new_string=longer").ends(1, &["limit of 16 MiB"]);
    assert!(world.read("work/a").starts_with("FIRST\n"));

    world.write("work/a", of_size((16 << 20) + 1));
    world.run("call read path=a").ends(1, &["limit of 16 MiB"]);
    run_slow(&world, "call edit path=a old_string=first new_string=1").ends(1, &["limit of 16 MiB"]);
    assert_eq!(world.ok("call read path=a limit=1"), "first");
}

/// Limit: `read`, `edit`
#[test]
fn an_edit_that_would_make_gigabytes_is_refused_before_it_takes_them() {
    let world = World::new().capped();
    world.write("work/a", "x".repeat(100_000));

    let edit = format!("call edit path=a old_string=x new_string={} replace_all=true", "y".repeat(50_000));
    world.run(&edit).ends(1, &["limit of 16 MiB"]);

    assert_eq!(world.read("work/a").len(), 100_000);
}

/// Limit: `glob`, `grep`
#[test]
fn a_search_of_files_shows_1000_matches() {
    let world = World::new().capped();
    for number in 0..1000 {
        world.write(&format!("work/{number}"), "needle");
    }
    world.write("user/lines", "needle\n".repeat(1000));
    let searches = ["call glob pattern=*", "call grep pattern=needle", "call grep pattern=needle path=@/user/lines"];

    for search in searches {
        assert_eq!(world.ok(search).lines().count(), 1000);
    }

    world.write("work/1000", "needle");
    world.write("user/lines", "needle\n".repeat(1001));
    for search in searches {
        let found = world.ok(search);
        assert_eq!(
            Vec::from_iter(found.lines().skip(1000)),
            ["[only the first 1000 matches are shown; narrow the search]"]
        );
    }
}

/// Limit: `bash`
#[test]
fn a_commands_output_is_cut_past_1_mib() {
    let world = World::new().capped();
    let output = |bytes: usize| world.run(&format!("call bash 'command=printf %0{bytes}d 0'")).stdout;

    assert!(output(1 << 20).trim_end() == "0".repeat(1 << 20));
    assert!(output((1 << 20) + 1).contains("[1 bytes left out]"));
}

/// Limit: `get`
#[test]
fn get_takes_16_mib_after_5_redirects() {
    let web = Web::start(|request| {
        let (kind, number) = request.path.rsplit_once('/').unwrap();
        match (kind, number.parse::<usize>().unwrap()) {
            ("/bytes", bytes) => respond(200, &[], "x".repeat(bytes)),
            (_, 0) => respond(200, &[], "arrived"),
            (_, left) => respond(302, &[("location", &format!("/redirects/{}", left - 1))], ""),
        }
    });
    let world = World::with_config(json!({"network": {"private": "allow"}})).capped();
    let of_size = |bytes: usize| format!("call get url={}", web.url(&format!("/bytes/{bytes}")));

    assert_eq!(run_slow(&world, &of_size(16 << 20)).ok().len(), 16 << 20);
    world.run(&of_size((16 << 20) + 1)).ends(1, &["limit of 16 MiB"]);

    assert_eq!(value(&world, &format!("get {}", web.url("/redirects/5"))), "arrived");
    fails(&world, &format!("get {}", web.url("/redirects/6")), &["limit of 5 times"]);
}
