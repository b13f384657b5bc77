//! Who may use the API: whoever has the token, or without one, only this machine's own programs and the console.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::error::{ApiError, Result};

const SHORTEST_TOKEN: usize = 16;
const SAFE_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

// It holds a password, so it does not derive `Debug`.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub listen: SocketAddr,
    pub token: Option<String>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 8080).into(), token: None }
    }
}

impl ServerSettings {
    pub fn check(&self) -> std::result::Result<(), String> {
        match &self.token {
            Some(token) if token.trim().len() < SHORTEST_TOKEN => {
                Err(format!("`server.token` needs at least {SHORTEST_TOKEN} characters"))
            }
            None if !self.listen.ip().is_loopback() => {
                Err(format!("others can reach {}, so it needs a token: set FIELDMILL_SERVER__TOKEN", self.listen))
            }
            _ => Ok(()),
        }
    }

    fn admit(&self, headers: &HeaderMap, needs_token: bool) -> Result<()> {
        let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let forbidden = |cause| Err(ApiError::new(StatusCode::FORBIDDEN, cause));
        if let Some(token) = &self.token {
            // A browser never adds this header by itself, so no other page can borrow it.
            let given = text(header::AUTHORIZATION)
                .and_then(|value| value.split_once(' '))
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            let is_right =
                given.is_some_and(|(_, given)| given.trim().as_bytes().ct_eq(token.trim().as_bytes()).into());
            return if is_right || !needs_token {
                Ok(())
            } else {
                Err(ApiError::new(StatusCode::UNAUTHORIZED, "send `Authorization: Bearer TOKEN`"))
            };
        }
        // Another site can point a name of its own at this machine.
        let host = text(header::HOST).unwrap_or_default();
        let is_local = |name: &str| {
            name == "localhost"
                || name.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
        };
        if !host.parse::<Authority>().is_ok_and(|authority| is_local(authority.host())) {
            return forbidden("without `server.token`, the address must be localhost or 127.0.0.1");
        }
        let is_other_origin = headers.get(header::ORIGIN).is_some_and(|origin| *origin != format!("http://{host}"));
        let is_other_site = text(HeaderName::from_static("sec-fetch-site"))
            .is_some_and(|site| !["same-origin", "none"].contains(&site));
        if needs_token && (is_other_origin || is_other_site) {
            forbidden("other web pages may not use this API")
        } else {
            Ok(())
        }
    }
}

pub async fn guard(State(settings): State<Arc<ServerSettings>>, request: Request, next: Next) -> Response {
    let mut response = match settings.admit(request.headers(), request.uri().path().starts_with("/v1")) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    response.headers_mut().extend(SAFE_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
