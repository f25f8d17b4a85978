//! Bundles with a real server, registry, proxy and clients, and with Zil itself.

use base64::prelude::*;
use rustix::process::Signal;

use super::*;
use crate::bundles::{ARCHIVE, manifest};
use crate::replicas::await_ready;

const SERVER: &str = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";

/// A project with the official everything server and its own `node_modules`.
fn project(more: &str) -> World {
    let world = world(json!({})).setting("CLOTHO_TOKEN", "planted-token").setting("PORT", "0");
    let server = format!(
        "name: everything, transport: stdio, command: node, args: [./node/{SERVER}, stdio], source: ./node, entry_point: '{SERVER}', timeout: 60"
    );
    world.write("work/manifest.yaml", manifest(&server, more));
    run(&world, &format!("cp -a {} node", installed("bundled"))).ok();
    world
}

fn assert_serves(world: &World, archive: &str) {
    let replica = world.spawn(&format!("serve {archive}"));
    let url = await_ready(&replica).url;
    run(world, &format!("python {} auto everything__get-env {url} planted-token", beside("client.py")))
        .ends(0, &["everything__echo", "PATH"]);
    signal(&replica.child.id().into(), Signal::TERM);
    replica.finish().ok();
}

/// Debian's registry, which takes the user `me` with the password `planted-password`.
fn registry(world: &World) -> (Running, String) {
    run(world, "htpasswd -Bbc @/htpasswd me planted-password").ok();
    world.write(
        "registry.yml",
        "{version: 0.1, storage: {inmemory: {}}, auth: {htpasswd: {realm: r, path: '@/htpasswd'}}}",
    );
    let (registry, port) = serve(world, "env REGISTRY_HTTP_ADDR=127.0.0.1:PORT docker-registry serve @/registry.yml");
    (registry, format!("127.0.0.1:{port}"))
}

#[test]
#[ignore = "interop"]
fn a_node_server_is_packed_pushed_pulled_and_served() {
    let world = project("");
    let (_registry, host) = registry(&world);

    world.spawn("pack").finish_within(300).ok();
    let push = format!("push {ARCHIVE} --registry {host}/team");
    let reference = format!("{host}/team/books:0.1.0");
    world.run(&push).ends(1, &["docker login"]);

    world.write(
        "user/.docker/config.json",
        json!({"auths": {&host: {"auth": BASE64_STANDARD.encode("me:planted-password")}}}),
    );
    assert_eq!(world.ok(&push), reference);

    run(&world, &format!("skopeo copy --src-tls-verify=false docker://{reference} dir:@/copied")).ok();
    let layer = world.read_json("copied/manifest.json")["layers"][0]["digest"]
        .as_str()
        .unwrap()
        .replace("sha256:", "@/copied/");
    run(&world, &format!("cmp {layer} {ARCHIVE}")).ok();

    world.write("user/.docker/config.json", json!({"credsStore": "test"}));
    world.script(
        "docker-credential-test",
        r#"cat > /dev/null; echo '{"Username": "me", "Secret": "planted-password"}'"#,
    );
    assert_eq!(world.ok(&format!("pull {reference}")), "books-0.1.0.zil");

    run(&world, &format!("cmp books-0.1.0.zil {ARCHIVE}")).ok();
    world.run(&format!("pull {host}/team/books:9")).ends(1, &["manifest unknown"]);
    world.run(&format!("deploy --from {reference} --target kubernetes --image i")).ends(0, &["kind: Deployment"]);
    run(&world, "rm -r node").ok();
    assert_serves(&world, "books-0.1.0.zil");
}

#[test]
#[ignore = "interop"]
fn an_archive_that_zil_made_is_served() {
    let world = project("  runtime: {framework: adk, language: python, llm: {adapter: ./adapters/llm.yaml}}");
    world.write("work/adapters/llm.yaml", "provider: none");

    run(&world, &format!("{} pack --skip-evals", installed("zil/bin/zil"))).ok();
    run(&world, "rm -r node").ok();
    assert_serves(&world, ARCHIVE);
}

#[test]
#[ignore = "interop"]
fn no_call_is_lost_when_one_of_two_replicas_behind_nginx_is_stopped() {
    let world = project("");
    let port = free_port();

    let replicas = [(); 2].map(|()| world.spawn("serve"));
    let endpoints = replicas.each_ref().map(await_ready);
    let upstreams =
        endpoints.each_ref().map(|http| http.url.replace("http://", "server ").replace("/mcp", ";")).join(" ");
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path @/nginx;")).concat();
    let config = format!(
        "daemon off; master_process off; pid @/nginx.pid; events {{}} http {{ access_log off; {folders} upstream replicas {{ {upstreams} }} \
         server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://replicas; proxy_http_version 1.1; }} }} }}"
    );
    world.write("nginx.conf", config);
    let _nginx = Running::of(&mut outside(&world, "nginx -e stderr -c @/nginx.conf"));
    eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok(), |is_up| *is_up);

    let client =
        |mode| format!("node {} {mode} http://127.0.0.1:{port}/mcp planted-token", installed("steady-client.mjs"));
    let clients = ["auto", "legacy"].map(|mode| Running::of(&mut outside(&world, &client(mode))));

    for client in &clients {
        client.await_output("call 100\n");
    }

    for http in &endpoints {
        has(
            web::send(web::client().get(http.url.replace("/mcp", "/metrics")).bearer_auth(&http.token)).2,
            &[r#"outcome="ok""#],
        );
    }

    let [stopped, _other] = replicas;
    signal(&stopped.child.id().into(), Signal::TERM);
    stopped.finish().ok();

    for (client, revision) in clients.into_iter().zip(["2026-07-28", "2025-11-25"]) {
        let hundreds = client.await_output("").lines().count();
        client.await_output(&format!("call {}00\n", hundreds + 2));
        client.finish().ends(0, &[revision]);
    }
}
