//! What one request to a server may take: redirects, cookies and rounds of input.

use crate::support::mcp::{Era, McpClient};
use crate::support::sloppy::{received, result};
use crate::support::web::respond;
use crate::support::*;

/// Limit: Redirects of one request to a server
#[test]
fn a_request_follows_5_redirects() {
    let server = sloppy::server(|_, request| {
        let wanted = request.json["params"]["arguments"]["redirects"].as_u64()?;
        let done = request.field("done").parse().unwrap_or(0);
        (done < wanted).then(|| respond(307, &[("location", &format!("/mcp?done={}", done + 1))], ""))
    });
    let world = sloppy::world(&server).capped();

    assert_eq!(world.ok(r#"call s.raw '{"redirects": 5}'"#), "done");
    world.run(r#"call s.raw '{"redirects": 6}'"#).ends(1, &["limit of 5 times", "check its `url`"]);
    assert_eq!(received(&server, "tools/call").len(), 12);
}

/// Limit: Cookies of one connection
#[test]
fn a_connection_keeps_32_cookies_of_4_kib() {
    let server = sloppy::server(|_, request| {
        let cookie = request.json["params"]["arguments"]["cookie"].as_str()?;
        let mut response = result(request, json!({"content": [{"type": "text", "text": "set"}]}));
        response.headers_mut().insert("set-cookie", cookie.parse().unwrap());
        Some(response)
    });
    let world = sloppy::world(&server).capped();
    let mut client = McpClient::start(&world, "", Era::Initialize);
    let cookie = |number: usize, bytes: usize| format!("c{number:02}={}", "x".repeat(bytes - 4));
    let mut kept_after = |cookies: &[String]| {
        for cookie in cookies {
            assert_eq!(client.call("s__raw", json!({"cookie": cookie})), "set");
        }
        client.call("s__raw", json!({}));
        received(&server, "tools/call").pop().unwrap().header("cookie").to_owned()
    };

    let cookies = Vec::from_iter((0..33).map(|number| cookie(number, 4096)));
    assert!(kept_after(&cookies[..32]) == cookies[..32].join("; "));
    assert!(kept_after(&[cookie(99, 4097)]) == cookies[..32].join("; "));
    assert!(kept_after(&cookies[32..]) == cookies[1..].join("; "));
}

/// Limit: Rounds of input in one call
#[test]
fn a_call_may_ask_for_input_32_times() {
    let server = sloppy::server(|method, request| {
        let params = &request.json["params"];
        let answer = match method {
            "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
            "tools/call" => {
                let done: u64 = params["requestState"].as_str().map_or(0, |state| state.parse().unwrap());
                if params["arguments"]["rounds"] == done {
                    return None;
                }
                let form = json!({"message": "More?", "requestedSchema": {"type": "object", "properties": {}}});
                let questions = json!({"q": {"method": "elicitation/create", "params": form}});
                json!({"resultType": "input_required", "inputRequests": questions, "requestState": (done + 1).to_string()})
            }
            _ => return None,
        };
        Some(result(request, answer))
    });
    let world = sloppy::world(&server).capped();
    let mut client = McpClient::start(&world, "", Era::Initialize);

    for (rounds, expected) in [(32, "done"), (33, "limit of 32 times")] {
        let call = client.begin_call("s__raw", json!({"rounds": rounds}), json!({}));
        for _ in 0..32 {
            client.rpc.answer("elicitation/create", json!({"action": "accept", "content": {}}));
        }
        has(client.rpc.reply_to(call), &[expected]);
        lacks(json!(client.rpc.unread), &["More?"]);
    }
}
