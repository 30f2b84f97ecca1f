//! The rules for where a daemon may listen.

use crate::server::{AccessFiles, Endpoint, Offer};

/// What stands between an endpoint and the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// It is local, or its callers are authenticated over TLS.
    Guarded,
    /// Callers need a token, but it travels in the clear, as do state and variables.
    Unencrypted,
    /// Whoever can connect can run code or read state.
    Open,
}

impl Exposure {
    pub fn of(endpoint: &Endpoint, offer: Offer, files: &AccessFiles, is_sandboxed: bool) -> Self {
        let token = files.token.is_some()
            || files.tenants.is_some()
            || (offer == Offer::Admin && files.admin_token.is_some());
        // A sandbox leaves builds the network, loopback included.
        let is_open_to_builds = is_sandboxed && endpoint.is_tcp() && !token;
        if !(endpoint.is_beyond_loopback() || is_open_to_builds) || files.tls_client_ca.is_some() {
            Self::Guarded
        } else if !token {
            Self::Open
        } else if files.tls_cert.is_none() {
            Self::Unencrypted
        } else {
            Self::Guarded
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    #[test]
    fn only_credentials_that_cover_an_offer_guard_it() {
        let wide = Endpoint::Tcp("0.0.0.0:0".parse().unwrap());
        for (given, offer, expected) in [
            ("", Offer::Everything, Exposure::Open),
            ("cert", Offer::Everything, Exposure::Open),
            ("cert admin", Offer::Everything, Exposure::Open),
            ("cert admin", Offer::Admin, Exposure::Guarded),
            ("token", Offer::Admin, Exposure::Unencrypted),
            ("cert tenants", Offer::Everything, Exposure::Guarded),
            ("cert token", Offer::Sessions, Exposure::Guarded),
            ("cert ca", Offer::Everything, Exposure::Guarded),
        ] {
            let file = |name| given.contains(name).then(PathBuf::new);
            let files = AccessFiles {
                token: file("token"),
                admin_token: file("admin"),
                tenants: file("tenants"),
                tls_cert: file("cert"),
                tls_key: file("cert"),
                tls_client_ca: file("ca"),
            };
            assert_eq!(
                Exposure::of(&wide, offer, &files, false),
                expected,
                "{given}"
            );
        }
    }
}
