//! Follows each page of the manual as a reader would. `docs/testing.md` says how to mark an example.

mod checks;
mod page;
mod reader;

use std::collections::BTreeSet;

use page::{Block, Page};
use reader::Reader;

use crate::support::terminal::Terminal;
use crate::support::*;

/// One test for each page, so that they run side by side.
macro_rules! pages {
    ($($name:ident)*) => {
        const PAGES: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            fn $name() {
                follow(stringify!($name));
            }
        )*
    };
}

pages! {
    readme
    contributing
    apps
    architecture
    bundle_agents
    bundles
    call_log
    chat
    clients
    code_mode
    command_line
    compatibility
    configuration
    dashboard
    getting_started
    importing
    installing
    installing_servers
    jobs
    limits
    logins
    long_calls
    models
    operating
    performance
    permissions
    pipelines
    runs
    sandbox
    saved_chats
    search
    security
    shaping_tools
    skills
    team
    testing
    toolsets
    traces
    upgrading
    workflows
}

fn follow(name: &str) {
    let page = Page::named(name);
    checks::links(&page);

    let mut reader = None;
    for block in &page.blocks {
        checks::json(block);
        if block.is_followed() {
            reader.get_or_insert_with(Reader::new).follow(block);
        } else {
            checks::commands(block);
        }
    }
}

#[test]
fn every_page_has_a_test_and_a_link_from_the_readme() {
    let listed: BTreeSet<_> = PAGES.iter().map(|name| Page::named(name).path).collect();
    assert_eq!(listed, page::every_path(), "list each page in `pages!`");

    let readme = Page::named("readme");
    let linked: BTreeSet<_> = readme.links.iter().map(|link| page::root().join(link)).collect();
    let unlinked: Vec<_> = listed.iter().filter(|path| **path != readme.path && !linked.contains(*path)).collect();
    assert!(unlinked.is_empty(), "the README does not link to {unlinked:?}");
}

#[test]
fn the_readmes_repl_session_is_what_its_first_command_shows() {
    let readme = Page::named("readme");
    let command = readme.blocks.iter().flat_map(|block| block.text.lines()).find(|line| line.starts_with("cargo run"));
    let arguments = command.unwrap().split_once(" -- ").unwrap().1;
    let session = readme.blocks.iter().find(|block| block.text.contains("\n> /")).unwrap();

    let world = World::new();
    reader::copy_examples(&world);
    let mut repl = Terminal::start(&world, arguments);
    let mut steps = session.text.trim_end().split("\n> ");
    let (greeting, servers) = steps.next().unwrap().split_once('\n').unwrap();
    repl.await_text(greeting);
    repl.await_prompt();
    // On a busy machine, the first table shows the server while it starts.
    repl.enter("/mcp --wait", servers);
    for step in steps {
        repl.enter(step.lines().next().unwrap(), step);
    }
}

#[test]
fn a_wrong_example_is_caught() {
    for (fence, text) in [
        ("sh", "clotho mcp get nothing\ntrue"),
        ("sh", "npx -y some-server || true"),
        ("sh", "clotho mcp add far https://far.invalid/mcp"),
        ("console", "$ clotho --version\nclotho 0.0.0"),
        ("console", "$ clotho mcp get nothing\n…"),
        ("sh no-run", "git diff | clotho mcp list --no-such-flag"),
        ("sh no-run", "clotho frobnicate"),
        ("json", r#"{"mcpServers": {"a": {"command": "a", "agrs": []}}}"#),
        ("jsonc", r#""permissions": {"mode": "none"}"#),
    ] {
        let block = Block::new("an example".into(), fence, text.into());
        let outcome = std::panic::catch_unwind(|| {
            checks::json(&block);
            if block.is_followed() { Reader::new().follow(&block) } else { checks::commands(&block) }
        });
        let message = outcome.expect_err(text).downcast::<String>().unwrap();
        has(message, &["an example: "]);
    }
}
