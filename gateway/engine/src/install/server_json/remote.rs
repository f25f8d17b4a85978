//! Servers that are reached at an address.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use clotho_gateway_base::net;
use clotho_shared::config::Transport;
use reqwest::header::{AUTHORIZATION, HeaderName};
use url::Url;

use super::format::{Input, Remote};
use super::inputs::Inputs;
use crate::install::plan::{PackageId, Target};

pub(super) fn target(remote: &Remote, inputs: &mut Inputs) -> Result<(PackageId, Target)> {
    let transport = match remote.kind.as_str() {
        "streamable-http" | "streamable" | "http" => Transport::StreamableHttp,
        "sse" => Transport::Sse,
        other => bail!("its transport {other:?} is unknown"),
    };
    check_address(remote, inputs)?;

    let mut address = Input::default();
    address.value = Some(remote.url.clone());
    address.variables = remote.variables.clone();
    address.is_required = true;
    let url = inputs.template("url", &address)?;

    let mut headers = BTreeMap::new();
    for header in &remote.headers {
        let Ok(name) = HeaderName::try_from(&header.name) else {
            bail!("{:?} cannot be the name of a header", header.name)
        };
        let mut header = header.clone();
        for (key, variable) in
            remote.variables.iter().filter(|(key, _)| header.value.iter().any(|value| value.contains(*key)))
        {
            header.variables.entry(key.clone()).or_insert_with(|| variable.clone());
        }
        if name == AUTHORIZATION && header.value.is_none() {
            header.description = format!("The whole header, such as `Bearer TOKEN`. {}", header.description);
        }
        headers.insert(header.name.clone(), inputs.template(&header.name, &header)?);
    }

    let id = PackageId { kind: PackageId::REMOTE.into(), identifier: remote.url.clone(), version: None };
    Ok((id, Target::Remote { transport, url, headers }))
}

fn check_address(remote: &Remote, inputs: &mut Inputs) -> Result<()> {
    let text = &remote.url;
    let starts_with_setting = remote.variables.keys().any(|key| text.starts_with(&format!("{{{key}}}")));
    ensure!(
        text.starts_with("https://") || text.starts_with("http://") || starts_with_setting,
        "{text:?} is not a URL"
    );

    // One with a placeholder for its port cannot be parsed yet.
    let url = Url::parse(text).ok();
    let hides_host = url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some());
    ensure!(!hides_host, "{text:?} has a user's name before its host");
    if text.starts_with("http://") && url.is_none_or(|url| net::is_cleartext(&url)) {
        inputs.warnings.push("its address is plain http, so others on the network can read what is sent".into());
    }
    Ok(())
}
