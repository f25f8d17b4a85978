//! A sandbox's `network`. Every host here is on loopback, or is refused before it is looked up.

use std::io::{Write, read_to_string};
use std::net::{TcpListener, UdpSocket};

use crate::support::sandbox::{Mode, prober};
use crate::support::web::{Web, respond};
use crate::support::*;

/// A world whose confined server may reach these hosts. `None` on a machine without namespaces.
pub(crate) fn world_reaching(hosts: Value) -> Option<World> {
    Mode::available().contains(&Mode::Namespace).then(|| {
        let world = World::of_plain_user().capped();
        world.start_pair(Mode::Namespace, json!({"network": hosts}));
        world
    })
}

pub(crate) fn site() -> (Web, String) {
    let web = Web::start(|_| respond(200, &[], "welcome"));
    let address = web.url("").replace("http://", "");
    (web, address)
}

fn get(world: &World, address: &str) -> String {
    let request = format!("GET http://{address}/page?q=1 HTTP/1.1\r\nHost: other.invalid\r\nConnection: close\r\n\r\n");
    world.attempt("confined", "proxy", &request)
}

fn tunnel(world: &World, address: &str) -> String {
    let request =
        format!("CONNECT {address} HTTP/1.1\r\n\r\nGET /inner HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
    world.attempt("confined", "proxy", &request)
}

fn assert_no_direct_traffic(world: &World, address: &str) {
    world.assert_denied("tcp", address);
    if world.attempt("free", "mptcp", address).starts_with("done") {
        world.assert_denied("mptcp", address);
    }

    // Sending succeeds even where nothing arrives, so this looks at whose datagram is first.
    let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
    receiver.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    for server in ["confined", "free"] {
        world.attempt(server, "udp", &receiver.local_addr().unwrap().to_string());
    }
    let mut sender = [0; 16];
    let length = receiver.recv(&mut sender).unwrap();
    assert_eq!(&sender[..length], b"free");
}

#[test]
fn with_no_network_nothing_leaves_and_installers_are_told() {
    for mode in Mode::available() {
        let (_web, address) = site();
        let world = World::of_plain_user();
        world.start_pair(mode, json!({"network": "none"}));

        assert_no_direct_traffic(&world, &address);
        assert_eq!(world.assert_allowed("run", "echo $npm_config_offline $UV_OFFLINE"), "done: true 1");
    }
}

#[test]
fn the_default_leaves_the_network_open() {
    for mode in Mode::available() {
        let (_web, address) = site();
        let world = World::of_plain_user();
        world.start_pair(mode, json!(true));

        world.assert_allowed("tcp", &address);
    }
}

#[test]
fn a_listed_host_is_reached_and_an_unlisted_one_is_not() {
    let (listed, listed_address) = site();
    let (unlisted, unlisted_address) = site();
    let Some(world) = world_reaching(json!([listed_address])) else { return };

    has(get(&world, &listed_address), &["200 OK", "welcome"]);
    has(tunnel(&world, &listed_address), &["200 OK", "welcome"]);
    let requests = listed.requests(|_| true);
    let seen: Vec<_> = requests.iter().map(|seen| (seen.path.as_str(), seen.field("q"), seen.header("host"))).collect();
    assert_eq!(seen, [("/page", "1", listed_address.as_str()), ("/inner", "", "a")]);

    has(get(&world, &unlisted_address), &["403 Forbidden", "clotho's sandbox refused"]);
    has(tunnel(&world, &unlisted_address), &["403 Forbidden"]);
    assert_eq!(unlisted.requests(|_| true).len(), 0);
    assert_no_direct_traffic(&world, &unlisted_address);
}

#[test]
fn root_has_a_list_of_hosts_too() {
    let can_isolate = std::process::Command::new("unshare").args(["-n", "true"]).output().unwrap().status.success();
    if !can_isolate || !Mode::available().contains(&Mode::Landlock) {
        return;
    }
    let (_web, address) = site();
    let world = World::new();
    world.configure_pair(json!({"network": [address]}));

    has(get(&world, &address), &["welcome"]);
    world.assert_denied("tcp", &address);
    world.assert_denied("run", &format!("nsenter --net --target {} true", world.daemon_pid()));
}

#[test]
fn each_request_on_one_connection_is_checked() {
    let (_listed, listed_address) = site();
    let (unlisted, unlisted_address) = site();
    let Some(world) = world_reaching(json!([listed_address])) else { return };

    let addresses = [&listed_address, &listed_address, &unlisted_address];
    let requests = addresses.map(|address| format!("GET http://{address}/ HTTP/1.1\r\n\r\n"));
    let answers = world.attempt("confined", "proxy", &requests.concat());
    assert_eq!(answers.matches("welcome").count(), 2);
    has(answers, &["403 Forbidden"]);
    assert_eq!(unlisted.requests(|_| true).len(), 0);
}

#[test]
fn a_tunnel_to_either_kind_of_address_carries_an_answer_after_a_half_close() {
    let listeners = ["127.0.0.1:0", "[::1]:0"].into_iter().filter_map(|address| TcpListener::bind(address).ok());
    for listener in listeners {
        let address = listener.local_addr().unwrap();
        let Some(world) = world_reaching(json!([address])) else { return };
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let question = read_to_string(&stream).unwrap();
            write!(stream, "heard {question}").unwrap();
        });

        let request = format!("CONNECT {address} HTTP/1.1\r\n\r\nall of it");
        has(world.attempt("confined", "half-close", &request), &["200 OK", "heard all of it"]);
    }
}

#[test]
fn a_failure_under_a_list_of_hosts_names_the_proxy_and_every_remedy() {
    let Some(world) = world_reaching(json!(["localhost:1"])) else { return };
    let sandbox = json!({"network": ["localhost:1"]});
    world.configure(json!({"mcpServers": {"confined": {"command": "false", "sandbox": sandbox}}}));

    world.assert_refused(&["only if it obeys HTTPS_PROXY", "--network all`", "--sockets`", "--off`"]);
}

#[test]
fn the_proxys_port_leads_nowhere_on_another_address() {
    let Some(world) = world_reaching(json!(["localhost:1"])) else { return };
    let proxy = world.assert_allowed("run", "echo $HTTPS_PROXY");
    let address = format!("127.0.0.2:{}", proxy.rsplit(':').next().unwrap());
    let _listener = TcpListener::bind(&address).unwrap();

    world.assert_denied("tcp", &address);
}

#[test]
fn a_refused_host_is_logged_once_with_a_command_that_allows_it() {
    let (_web, address) = site();
    let address = address.replace("127.0.0.1", "localhost");
    let Some(world) = world_reaching(json!(["*.example.invalid"])) else { return };

    for _ in 0..3 {
        has(tunnel(&world, &address), &["403"]);
    }
    let command = format!("mcp sandbox confined --network '*.example.invalid,{address}'");
    let log = eventually(|| world.ok("logs confined"), |log| log.contains("refused"));
    has(&log, &[&format!("the sandbox refused {address}; to allow it, run: clotho {command}")]);
    assert_eq!(log.matches("refused").count(), 1);

    world.ok(&command);
    eventually(|| tunnel(&world, &address), |answer| answer.contains("welcome"));
}

#[test]
fn the_command_for_a_projects_server_edits_the_projects_file() {
    let (_web, address) = site();
    let Some(world) = world_reaching(json!(["localhost:1"])) else { return };
    world.write("work/.mcp.json", json!({"mcpServers": {"confined": prober("confined", json!(true))}}));
    world.ok("trust");
    let users = world.read("home/config.json");

    has(tunnel(&world, &address), &["403"]);
    let log = eventually(|| world.ok("logs confined"), |log| log.contains("refused"));
    world.ok(log.split("run: clotho ").nth(1).unwrap().lines().next().unwrap());
    world.ok("trust");

    has(tunnel(&world, &address), &["welcome"]);
    assert_eq!(world.read("home/config.json"), users);
}

/// Limit: Refused hosts that are logged, for one start of a server
#[test]
fn a_server_cannot_put_its_own_text_or_endless_lines_in_the_log() {
    let Some(world) = world_reaching(json!(["localhost:1"])) else { return };
    for host in ["*.invalid", "a;reboot.invalid", "$(reboot).invalid", "a'b.invalid", "a,b.invalid", "\u{1b}[2J"] {
        has(tunnel(&world, &format!("{host}:443")), &["HTTP/1.1 40"]);
    }
    has(world.attempt("confined", "proxy", "GET /no-host HTTP/1.1\r\n\r\n"), &["400 Bad Request"]);

    for number in 0..66 {
        has(tunnel(&world, &format!("host-{number}.invalid:443")), &["403"]);
    }
    world.ok("mcp restart confined");
    has(tunnel(&world, "later.invalid:443"), &["403"]);

    let log = eventually(|| world.read("home/gateway.log"), |log| log.contains("refused later.invalid"));
    has(&log, &["host-63.invalid (no more refused hosts"]);
    assert_eq!(log.matches("the sandbox refused").count(), 65);
    assert_eq!(log.matches("the sandbox refused host-").count(), 64);
}

#[test]
fn a_list_of_hosts_is_refused_without_namespaces() {
    if Mode::available().contains(&Mode::Landlock) {
        let world = World::of_plain_user();
        world.configure_pair(json!({"network": ["localhost:1"]}));
        world.start_in(Mode::Landlock);

        world.assert_refused(&["its sandbox cannot be enforced", "a list of hosts needs a network namespace"]);
    }
}
