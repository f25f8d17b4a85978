//! What issuers send, brought into the form that the standards give it. Only the form changes: nothing here decides
//! whom to trust.

use serde_json::{Map, Value};
use url::Url;

pub(super) type Fields = Map<String, Value>;

const BYTE_ORDER_MARK: char = '\u{feff}';
const TEXT_FIELDS: [&str; 13] = [
    "access_token",
    "client_id",
    "client_secret",
    "device_code",
    "error_description",
    "error_uri",
    "refresh_token",
    "token_endpoint_auth_method",
    "token_type",
    "user_code",
    "verification_uri",
    "verification_uri_complete",
    "verification_url",
];
const LIST_FIELDS: [&str; 7] = [
    "authorization_servers",
    "code_challenge_methods_supported",
    "dpop_signing_alg_values_supported",
    "grant_types_supported",
    "response_types_supported",
    "scopes_supported",
    "token_endpoint_auth_methods_supported",
];
const FLAG_FIELDS: [&str; 3] = [
    "authorization_response_iss_parameter_supported",
    "client_id_metadata_document_supported",
    "dpop_bound_access_tokens_required",
];
const ENDPOINT_FIELDS: [&str; 6] = [
    "authorization_endpoint",
    "device_authorization_endpoint",
    "jwks_uri",
    "registration_endpoint",
    "revocation_endpoint",
    "token_endpoint",
];
/// How long a device code is waited for if the issuer does not say.
const DEVICE_CODE_SECONDS: u64 = 900;

/// The metadata of a server or an issuer, which was fetched from `url`. `None` if the body is not a JSON object.
pub fn read_metadata(body: &[u8], url: &Url) -> Option<Fields> {
    let mut fields: Fields = serde_json::from_str(&text_of(body)).ok()?;
    convert(&mut fields, &["authorization_server", "issuer", "resource"], as_text);
    convert(&mut fields, &LIST_FIELDS, |value| Some(words(value)?.into()));
    convert(&mut fields, &FLAG_FIELDS, |value| Some((value == true || value == "true" || value == 1).into()));
    convert(&mut fields, &ENDPOINT_FIELDS, |value| match as_text(value)? {
        Value::String(path) if path.starts_with('/') => Some(url.join(&path).ok()?.as_str().into()),
        address => Some(address),
    });
    Some(fields)
}

/// The reply of a token, device, registration or revocation endpoint, as JSON or as a form.
pub(super) fn read_reply(body: &[u8]) -> Fields {
    let text = text_of(body);
    let as_form =
        |_| url::form_urlencoded::parse(text.as_bytes()).map(|(key, value)| (key.into(), value.into())).collect();
    let mut fields: Fields = serde_json::from_str(&text).unwrap_or_else(as_form);

    // Slack puts a user's grant inside, and keeps the top level for a bot's.
    if fields.get("access_token").and_then(as_text).is_none()
        && let Some(Value::Object(user)) = fields.remove("authed_user")
        && user.contains_key("access_token")
    {
        fields = user;
    }
    if let Some(Value::Object(error)) = fields.get("error").cloned() {
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| as_text(error.get(*key)?));
        fields.insert("error".into(), first_of(&["type", "status", "code"]).unwrap_or("an error".into()));
        fields.entry("error_description").or_insert(first_of(&["message"]).into());
    }

    convert(&mut fields, &TEXT_FIELDS, as_text);
    // Some issuers send `"error": 0` with every success.
    convert(&mut fields, &["error"], |value| as_text(value).filter(|code| code != "0"));
    convert(&mut fields, &["expires_in", "interval"], as_seconds);
    convert(&mut fields, &["scope"], |value| Some(words(value)?.join(" ").into()));
    convert(&mut fields, &["redirect_uris"], |value| Some(words(value)?.into()));

    fields.entry("token_type").or_insert("bearer".into());
    if fields.contains_key("device_code") {
        fields.entry("expires_in").or_insert(DEVICE_CODE_SECONDS.into());
        // Some send both spellings, which would be read as one field given twice.
        if let Some(address) = fields.remove("verification_url") {
            fields.entry("verification_uri").or_insert(address);
        }
    }
    fields
}

fn text_of(body: &[u8]) -> String {
    String::from_utf8_lossy(body).trim_start_matches(BYTE_ORDER_MARK).trim().into()
}

/// Replaces each of these fields with its standard form. One that has none counts as absent.
fn convert(fields: &mut Fields, keys: &[&str], standard_form: impl Fn(&Value) -> Option<Value>) {
    for key in keys {
        if let Some(value) = fields.remove(*key).as_ref().and_then(&standard_form) {
            fields.insert((*key).into(), value);
        }
    }
}

fn as_text(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(text.trim().into()),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    }
}

fn as_seconds(value: &Value) -> Option<Value> {
    let seconds = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (seconds >= 0.0).then(|| (seconds as u64).into())
}

/// The strings of a list, or the words of a string. `None` if there are none.
fn words(value: &Value) -> Option<Vec<&str>> {
    let words: Vec<_> = match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).filter(|word| !word.is_empty()).collect(),
        _ => value.as_str()?.split_whitespace().collect(),
    };
    (!words.is_empty()).then_some(words)
}

#[cfg(test)]
mod tests {
    use oauth2::basic::BasicTokenResponse;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rmcp::transport::auth::AuthorizationMetadata;
    use serde_json::json;

    use super::*;

    /// An object with some of these keys, each with a value of any type.
    fn odd_fields(keys: Vec<&'static str>) -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            "[/a1 -]{0,4}".prop_map(Value::from)
        ];
        let value = prop_oneof![
            leaf.clone(),
            prop::collection::vec(leaf.clone(), 0..3).prop_map(Value::from),
            leaf.prop_map(|inner| json!({"code": inner}))
        ];
        prop::collection::btree_map(prop::sample::select(keys), value, 0..8).prop_map(|fields| json!(fields))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_optional_field_costs_a_token(
            mut reply in odd_fields([&TEXT_FIELDS[..], &["authed_user", "expires_in", "scope"]].concat()),
        ) {
            reply["access_token"] = "token".into();
            let read = read_reply(reply.to_string().as_bytes());
            prop_assert_eq!(&read["access_token"], "token");
            prop_assert!(serde_json::from_value::<BasicTokenResponse>(read.into()).is_ok());
        }

        #[test]
        fn no_optional_field_costs_an_issuer(
            mut metadata in odd_fields([&LIST_FIELDS[..], &FLAG_FIELDS, &ENDPOINT_FIELDS, &["issuer"]].concat()),
        ) {
            metadata["authorization_endpoint"] = "/authorize".into();
            metadata["token_endpoint"] = "/token".into();
            let read = read_metadata(metadata.to_string().as_bytes(), &"https://a.invalid/b/c".parse().unwrap());
            let read: AuthorizationMetadata = serde_json::from_value(read.unwrap().into()).unwrap();
            prop_assert_eq!(read.token_endpoint, "https://a.invalid/token");
        }
    }
}
