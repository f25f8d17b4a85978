//! The variables that a publisher may not set, since they change which code runs or where it comes from.

const NAMES: [&str; 25] = [
    "BASHOPTS",
    "CONTAINER_CONNECTION",
    "CONTAINER_HOST",
    "CURL_CA_BUNDLE",
    "ENV",
    "GCONV_PATH",
    "GIT_ASKPASS",
    "GIT_EXEC_PATH",
    "GLIBC_TUNABLES",
    "HOME",
    "IFS",
    "JAVA_TOOL_OPTIONS",
    "OPENSSL_CONF",
    "PATH",
    "PREFIX",
    "PS4",
    "REGISTRY_AUTH_FILE",
    "REQUESTS_CA_BUNDLE",
    "SHELL",
    "SHELLOPTS",
    "SSH_ASKPASS",
    "STORAGE_OPTS",
    "TMPDIR",
    "VIRTUAL_ENV",
    "ZDOTDIR",
];
const PROXIES: [&str; 4] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
const PREFIXES: [&str; 18] = [
    "BASH_",
    "CLOTHO_",
    "CONTAINERS_",
    "DBUS_",
    "DOCKER_",
    "DYLD_",
    "GIT_CONFIG",
    "GIT_SSH",
    "LD_",
    "NODE_",
    "NPM_CONFIG_",
    "PIP_",
    "PODMAN_",
    "PYTHON",
    "SSL_CERT_",
    "UV_",
    "XDG_",
    "_CONTAINERS_",
];
/// These have such a prefix, but are common and load nothing.
const EXCEPTIONS: [&str; 8] = [
    "LD_ACCESS_TOKEN",
    "LD_API_KEY",
    "NODE_ENV",
    "NODE_NO_WARNINGS",
    "NODE_URL",
    "PYTHONIOENCODING",
    "PYTHONUNBUFFERED",
    "PYTHONUTF8",
];

/// npm and curl read their variables in any letter case.
pub(super) fn is_reserved(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    let has_prefix = PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && !EXCEPTIONS.contains(&name.as_str());
    has_prefix || NAMES.contains(&name.as_str()) || PROXIES.contains(&name.as_str())
}
