//! `http.oauth`: the issuer whose tokens the HTTP endpoint accepts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use super::Toolset;
use crate::http_url;
use crate::text::{did_you_mean, one_line};

/// Lets clients log in through an OAuth issuer that signs its access tokens as JWTs.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpOAuth {
    /// The issuer's URL, as in its tokens' `iss`.
    #[serde(deserialize_with = "secure_identifier")]
    #[schemars(with = "String")]
    pub issuer: Identifier,
    /// The URL at which clients reach `/mcp`. Tokens must have it in `aud`.
    #[schemars(with = "String")]
    pub resource: Identifier,
    /// What tokens may have in `aud` instead, for an issuer that cannot put `resource` there.
    pub audience: Option<String>,
    /// The toolset that each scope grants. Without it, every valid token has every tool.
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub toolsets: Option<BTreeMap<Scope, String>>,
}

impl HttpOAuth {
    /// Whether both take the same tokens, whatever they then grant.
    pub fn accepts_same_tokens(&self, other: &Self) -> bool {
        self.issuer == other.issuer && self.resource == other.resource && self.audience == other.audience
    }

    /// A token must have one of these in `aud`.
    pub fn audiences(&self) -> Vec<String> {
        let mut audiences = self.resource.spellings();
        audiences.extend(self.audience.clone().filter(|audience| !audience.is_empty()));
        audiences
    }

    /// The names of the toolsets that these scopes grant. `None` stands for every tool.
    pub fn toolsets_for(&self, scopes: &[String]) -> Option<BTreeSet<String>> {
        let is_held = |scope: &Scope| scopes.iter().any(|held| *held == scope.0 || held == self.short_name(scope));
        let granted = self.toolsets.as_ref()?.iter().filter(|(scope, _)| is_held(scope));
        Some(granted.map(|(_, toolset)| toolset.clone()).collect())
    }

    /// Microsoft Entra is asked for `RESOURCE/NAME`, and puts only the name in the token.
    fn short_name<'a>(&self, scope: &'a Scope) -> &'a str {
        let rest = scope.0.strip_prefix(self.resource.text.trim_end_matches('/'));
        rest.and_then(|rest| rest.strip_prefix('/')).filter(|name| !name.is_empty()).unwrap_or(&scope.0)
    }

    /// The scopes that clients are told to ask for. Whether it needs a refresh token is a client's own choice.
    pub fn advertised_scopes(&self) -> Vec<&str> {
        let scopes = self.toolsets.iter().flat_map(BTreeMap::keys).map(|scope| scope.0.as_str());
        scopes.filter(|scope| *scope != "offline_access").collect()
    }

    /// A message for each scope whose toolset does not exist.
    pub fn missing_toolsets(&self, known: &BTreeMap<String, Toolset>) -> Vec<String> {
        let describe = |(scope, name): (&Scope, &String)| {
            let hint = did_you_mean(name, known.keys().map(String::as_str));
            format!("the scope `{}` grants nothing, since there is no toolset `{}`{hint}", scope.0, one_line(name, 100))
        };
        self.toolsets.iter().flatten().filter(|(_, name)| !known.contains_key(*name)).map(describe).collect()
    }
}

/// The URL that names an issuer or a resource. Clients compare these as text, so its spelling is kept.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Identifier {
    text: String,
    url: Url,
}

impl Identifier {
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Empty, or with a slash at its start and none at its end.
    pub fn path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// As it was written and as it is normalised, each with and without a slash at the end.
    pub fn spellings(&self) -> Vec<String> {
        let bare = [self.text.as_str(), self.url.as_str()].map(|text| text.trim_end_matches('/'));
        bare.into_iter().flat_map(|text| [text.to_owned(), format!("{text}/")]).collect()
    }
}

impl TryFrom<String> for Identifier {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().to_owned();
        // It goes into headers, between quotes.
        let url = Url::parse(&text).ok().filter(|url| is_quotable(&text) && is_quotable(url.as_str()));
        let url = url.filter(|url| http_url::is_http(url) && text.contains("://"));
        let url = url.ok_or("expected a URL that starts with https://")?;
        if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
            return Err("this URL cannot have a query, a fragment or a user's name");
        }
        Ok(Self { text, url })
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Scope(String);

impl TryFrom<String> for Scope {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !is_quotable(&text) {
            return Err("a scope is one word, without quotes or backslashes; give each scope a key of its own");
        }
        Ok(Self(text))
    }
}

fn is_quotable(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && c != '"' && c != '\\')
}

/// Whoever could change the keys on their way here could sign any token.
fn secure_identifier<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Identifier, D::Error> {
    let identifier = Identifier::deserialize(deserializer)?;
    let is_loopback = match identifier.url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if identifier.url.scheme() != "https" && !is_loopback {
        return Err(serde::de::Error::custom("an issuer needs https://, unless it is on loopback"));
    }
    Ok(identifier)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_of_an_identifier_is_the_same_url_and_fits_in_a_header(
            text in r#"(https|HTTP)://[aB]\.invalid(:443|:1)?(/[aB/."\\ é%?#@]{0,4})?"#,
        ) {
            let Ok(identifier) = Identifier::try_from(text) else { return Ok(()) };
            for spelling in identifier.spellings() {
                prop_assert!(is_quotable(&spelling));
                let other = Identifier::try_from(spelling).unwrap();
                prop_assert_eq!((other.origin(), other.path()), (identifier.origin(), identifier.path()));
            }
        }
    }
}
