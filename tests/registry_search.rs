//! `mcp search`, and what a registry may answer.

use crate::support::registry::{Registry, notes, package, server};
use crate::support::web::{Request, Web, json_response, respond};
use crate::support::*;

#[test]
fn a_search_lists_the_latest_version_of_each_match_with_the_closest_first() {
    let remote =
        json!({"remotes": [{"type": "sse", "url": "https://example.invalid/sse"}], "description": "In the cloud."});
    let registry =
        Registry::with([server("cloud-notes", "3.0.0", remote), notes("1.0.0", json!({})), notes("1.1.0", json!({}))]);
    registry.publish_as(
        "deprecated",
        server("notes", "0.1.0", json!({"packages": [package("pypi", "n", "1", json!({}))]})),
    );
    registry.publish_as("deleted", server("bad-notes", "1.0.0", json!({})));
    registry.publish(server("weather", "1.0.0", json!({})));
    let world = registry.world();

    let found = world.json("mcp search Notes --json");
    let first = json!({"name": "com.example/notes-mcp", "description": "An example.", "version": "1.1.0", "remote": false, "packages": ["npm"], "deprecated": false});
    assert_eq!(found[0], first);
    assert_eq!(
        world.ok("mcp search notes"),
        "  NAME                     VERSION  RUNS AS  DESCRIPTION\n  \
           com.example/notes-mcp    1.1.0    npm      An example.\n  \
           com.example/cloud-notes  3.0.0    remote   In the cloud.\n  \
           com.example/notes        0.1.0    pypi     (deprecated) An example."
    );
    assert_eq!(world.json("mcp search notes cloud --json").as_array().unwrap().len(), 1);
    world.run("mcp search zebra").ends(0, &["No server matches"]);
}

#[test]
fn a_search_reads_one_page_and_says_what_it_left_out() {
    let registry = Registry::with([server("many-bad", "1.0.0", json!({"packages": 7}))]);
    (0..150).for_each(|number| registry.publish(server(&format!("many-{number}"), "1.0.0", json!({}))));

    let outcome = registry.world().run("mcp search many");
    outcome.ends(0, &["many-98", "1 result could not be read", "The registry has more"]);
    assert_eq!(registry.web.requests(|_| true).len(), 1);
}

#[test]
fn the_users_config_chooses_the_registry_and_a_project_cannot() {
    let [own, other] = [(); 2].map(|()| Registry::with([notes("1.0.0", json!({}))]));
    let world = other.world();
    world.configure(json!({"mcp": {"registry": own.web.url("/")}}));
    world.write("work/.clotho/config.json", json!({"mcp": {"registry": other.web.url("")}}));

    let outcome = world.run("mcp search notes");
    outcome.ends(0, &["com.example/notes-mcp"]);
    lacks(world.run("mcp").stderr, &["unknown key"]);

    for address in [json!(7), json!("ftp://127.0.0.1"), json!(own.web.url("").replace("//", "//me:planted@"))] {
        world.configure(json!({"mcp": {"registry": address}}));
        let outcome = world.run("mcp search notes");
        outcome.ends(2, &["fix `mcp.registry`"]);
        lacks(outcome.stderr, &["planted"]);
    }
    assert_eq!([own, other].map(|registry| registry.web.requests(|_| true).len()), [1, 0]);
}

#[test]
fn a_registry_that_fails_is_named_with_the_cause() {
    let mut web = Web::start(|request| match request.field("search") {
        "busy" => respond(503, &[], ""),
        "page" => respond(200, &[], "<html>"),
        "huge" => respond(200, &[], vec![b' '; 9 << 20]),
        _ => json_response(200, json!({"server": notes("1.0.0", json!({}))})),
    });
    let world = World::new().setting("CLOTHO_REGISTRY", &web.url(""));

    world.run("mcp search busy").ends(1, &[&web.url(""), "503"]);
    world.run("mcp search page").ends(1, &["does not answer as an MCP registry"]);
    world.run("mcp search huge").ends(1, &["limit of 8 MiB"]);
    world.run("mcp install com.example/other --yes").ends(1, &["sent com.example/notes-mcp"]);
    web.go_down();
    world.run("mcp search notes").ends(1, &["cannot read the registry", "refused"]);
}

#[test]
#[ignore = "needs the registry's openapi.yaml"]
fn the_requests_and_the_test_registry_follow_the_openapi_document() {
    let registry = Registry::with([notes("1.0.0", json!({}))]);
    registry.publish_as("deprecated", server("old-notes", "1.0.0", json!({})));
    (0..101).for_each(|number| registry.publish(server(&format!("many-{number}"), "1.0.0", json!({}))));
    let world = registry.world();
    for line in ["search notes", "search many", "install com.example/notes-mcp", "install com.example/none"] {
        world.run(&format!("mcp {line}"));
    }

    let replay = |request: Request| {
        let url = url::Url::parse_with_params(&registry.web.url(&request.path), &request.form).unwrap();
        let (status, _, body) = web::get(url.as_str());
        let body: Value = serde_json::from_str(&body).unwrap();
        json!({"path": request.path, "query": request.form, "status": status, "body": body})
    };
    world.write("exchanges.json", Value::from_iter(registry.web.requests(|_| true).into_iter().map(replay)));

    let mut check = std::process::Command::new("python3");
    check.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/check-openapi.py"));
    check.arg(std::env::var("REGISTRY_OPENAPI").unwrap()).arg(world.path("exchanges.json"));
    Running::of(&mut check).finish().ends(0, &["/servers 200", "{version} 200", "{version} 404"]);
}
