//! The dashboard's requests, as its page makes them.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{World, web};

pub(crate) struct Page {
    pub(crate) origin: String,
    pub(crate) key: String,
}

impl Page {
    pub(crate) fn open(world: &World) -> Self {
        Self::at(&world.ok("ui --no-browser"))
    }

    /// Logs in with an address that `clotho ui` has printed.
    pub(crate) fn at(url: &str) -> Self {
        let (status, login) = log_in(url);
        assert_eq!(status, 200, "{login}");
        Self { origin: url.split("/#").next().unwrap().into(), key: login["key"].as_str().unwrap().into() }
    }

    /// The token for the daemon that is running now.
    pub(crate) fn token(&self) -> String {
        let (_, headers, _) = web::get(&self.origin);
        let daemon_id = headers["clotho-daemon"].to_str().unwrap();
        format!("{:x}", Sha256::digest(format!("{}:{daemon_id}", self.key)))
    }

    pub(crate) fn send_with(&self, token: &str, method: &str, params: Value) -> (u16, Value) {
        post(&self.origin, method, token, params)
    }

    #[track_caller]
    pub(crate) fn ok(&self, method: &str, params: Value) -> Value {
        let (status, reply) = self.send_with(&self.token(), method, params);
        assert_eq!(status, 200, "{method}: {reply}");
        reply
    }

    /// The message of a request that must fail.
    #[track_caller]
    pub(crate) fn error(&self, method: &str, params: Value) -> String {
        let (_, reply) = self.send_with(&self.token(), method, params);
        reply["error"]["message"].as_str().unwrap_or_else(|| panic!("{method} worked: {reply}")).into()
    }
}

pub(crate) fn log_in(url: &str) -> (u16, Value) {
    let (origin, code) = url.split_once("/#code=").unwrap();
    post(origin, "login", "", json!({"code": code}))
}

fn post(origin: &str, method: &str, token: &str, params: Value) -> (u16, Value) {
    let request = web::client().post(format!("{origin}/api/{method}")).header("origin", origin);
    let (status, _, body) = web::send(request.bearer_auth(token).json(&params));
    (status, serde_json::from_str(&body).unwrap())
}
