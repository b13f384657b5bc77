//! Making one call to one model.

use std::error::Error as _;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{BYTES_PER_TOKEN, CacheRetention, Tier, Usage, Usd, lock};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;

use crate::capabilities::{Capabilities, Sent};
use crate::classify::Complaint;
use crate::wire::{self, Metered, Parsed};
use crate::{Answer, BatchReply, Bill, CallError, Encoded, Fault, Model, ProviderKind, Request, headers};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Servers and load balancers close idle connections after as little as five seconds, and a request that meets
/// the close cannot be told from one that was lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_RESPONSE_BYTES: usize = 16 * 1024 * 1024;
/// What a provider may add to a prompt: its chat template, and its own wording around a schema.
const HIDDEN_INPUT_TOKENS: u64 = 256;
/// What one image or scanned page usually takes, and the most that any provider counts for one.
const SCAN_TOKENS: (usize, usize) = (1500, 50_000);
/// A flex call may stand in the provider's queue for this long.
const FLEX_TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    #[error(
        "{model} needs a key: set {variable}. To try Fieldmill without one, use `model: local` in the extractor \
         (or `--model local`) in a build with `--features local`"
    )]
    MissingKey { model: String, variable: String },
    #[error("{0} holds characters that no key has: set it again")]
    MalformedKey(String),
    #[error(
        "the model `local` is not in this build: choose another, as with `--model cheap`, or build with `--features local`"
    )]
    LocalNotBuilt,
    #[error("cannot set up HTTPS: {0}; install the system's CA certificates")]
    Tls(String),
}

pub struct Client {
    pub(crate) model: Model,
    pub(crate) connection: Connection,
    /// The parameters that the provider accepts, as learned from its refusals.
    capabilities: Mutex<Capabilities>,
}

pub(crate) enum Connection {
    Http {
        http: reqwest::Client,
        url: reqwest::Url,
        key: Option<String>,
    },
    #[cfg(feature = "local")]
    Local(crate::local::Embedded),
    Custom(Arc<dyn Transport>),
}

/// Carries a request's body to a model in place of HTTP, as a test in simulated time needs.
pub trait Transport: Send + Sync {
    /// Gives the status and the body of the response, in the provider's format.
    fn exchange(&self, body: Vec<u8>) -> Pin<Box<dyn Future<Output = (u16, Vec<u8>)> + Send + '_>>;
}

/// The bytes of text in a request, its scans, and the bytes of text that would cost as much as both.
fn measure(request: &Request<'_>, body: &[u8]) -> (usize, usize, usize) {
    let scans = request.prompt.messages.iter().flat_map(|message| message.scans);
    let (count, encoded) =
        scans.fold((0, 0), |(count, bytes), scan| (count + 1, bytes + scan.bytes.len().div_ceil(3) * 4));
    let text_bytes = body.len().saturating_sub(encoded);
    (text_bytes, count, text_bytes + count * SCAN_TOKENS.0 * BYTES_PER_TOKEN)
}

impl Client {
    /// The [`Encoded::weight`] that `request` would have. It needs no key.
    pub fn weigh(model: &Model, request: &Request<'_>) -> usize {
        measure(request, &Self::preview(model, request).1).2
    }

    /// Reads the key from the environment. Nothing is sent yet.
    pub fn new(model: Model) -> Result<Self, ClientError> {
        let connection = match model.provider.kind {
            #[cfg(feature = "local")]
            ProviderKind::Local => Connection::Local(crate::local::Embedded::new(&model)),
            #[cfg(not(feature = "local"))]
            ProviderKind::Local => return Err(ClientError::LocalNotBuilt),
            _ => http_connection(&model)?,
        };
        Ok(Self { capabilities: Mutex::new(Capabilities::of(&model)), model, connection })
    }

    pub fn with_transport(model: Model, transport: Arc<dyn Transport>) -> Self {
        Self { capabilities: Mutex::new(Capabilities::of(&model)), model, connection: Connection::Custom(transport) }
    }

    /// The address and body that `model` would be sent. It needs no key.
    pub fn preview(model: &Model, request: &Request<'_>) -> (String, Vec<u8>) {
        let mut url = wire::url(model);
        let _ = (url.set_username(""), url.set_password(None));
        // The settings' own query may hold a key.
        if let Some((own, whole)) = model.provider.base_url.query().zip(url.query()) {
            url.set_query(Some(&whole.replacen(own, "hidden", 1)));
        }
        (url.into(), wire::encode(model, Capabilities::of(model), request))
    }

    pub fn encode(&self, request: &Request<'_>) -> Encoded {
        let capabilities = *lock(&self.capabilities);
        let body = wire::encode(&self.model, capabilities, request);
        let (&Request { cache, tier, .. }, sent) = (request, capabilities.sent(request));
        let max_output_tokens = sent.max_output_tokens;
        let (text_bytes, count, weight) = measure(request, &body);
        // No tokenizer makes more than one token per byte.
        let most_input = (text_bytes + count * SCAN_TOKENS.1) as u64 + HIDDEN_INPUT_TOKENS;
        let bound = self.model.prices.map(|prices| prices.bound(most_input, max_output_tokens.into(), cache));
        // A flex call may be served, and billed, as a standard one.
        let cost_bound =
            if tier == Tier::Batch { halved(bound.unwrap_or_default()) } else { bound.unwrap_or_default() };
        Encoded { body, weight, max_output_tokens, cost_bound, has_schema: request.schema.is_some(), cache, sent, tier }
    }

    pub async fn call(&self, mut request: Encoded) -> Result<Answer, CallError> {
        let body = std::mem::take(&mut request.body);
        let mut sending = match &self.connection {
            Connection::Http { http, url, .. } => http.post(url.clone()).body(body),
            #[cfg(feature = "local")]
            Connection::Local(embedded) => return embedded.call(body).await,
            Connection::Custom(transport) => {
                let (status, body) = transport.exchange(body).await;
                return self.read(status, &HeaderMap::new(), &body, &request);
            }
        };
        if request.tier == Tier::Flex {
            sending = sending.timeout(self.model.provider.timeout.max(FLEX_TIMEOUT));
        }
        let (status, headers, body) = exchange(sending, MAX_RESPONSE_BYTES).await?;
        self.read(status, &headers, &body, &request)
    }

    /// What a provider's batch gave for `request`.
    pub fn read_from_batch(&self, reply: &BatchReply, request: &Encoded) -> Result<Answer, CallError> {
        self.read(reply.status, &HeaderMap::new(), reply.body.get().as_bytes(), request)
    }

    /// What a reply from a provider's batch has cost.
    pub fn batch_bill(&self, reply: &BatchReply, cache: CacheRetention) -> Usage {
        let parsed = wire::parse(self.model.provider.kind, reply.body.get().as_bytes()).filter(|_| reply.status == 200);
        parsed
            .and_then(|(_, metered)| metered)
            .map_or(Usage::default(), |metered| self.priced(metered, Tier::Batch, cache))
    }

    pub(crate) fn key(&self) -> Option<&str> {
        match &self.connection {
            Connection::Http { key, .. } => key.as_deref(),
            #[cfg(feature = "local")]
            Connection::Local(_) => None,
            Connection::Custom(_) => None,
        }
    }

    fn read(&self, status: u16, headers: &HeaderMap, body: &[u8], request: &Encoded) -> Result<Answer, CallError> {
        let (parsed, bill) = match wire::parse(self.model.provider.kind, body).filter(|_| status == 200) {
            Some((parsed, metered)) => {
                let priced = metered.map(|metered| self.priced(metered, request.tier, request.cache));
                (parsed, priced.map_or(Bill::Unknown, Bill::Known))
            }
            None => (Parsed::Error(error_in(body)), if status == 200 { Bill::Unknown } else { Bill::Free }),
        };
        match parsed {
            Parsed::Reply { text, thinking, finish } => {
                Ok(Answer { text, thinking, finish, bill, stated_limits: headers::stated_limits(headers) })
            }
            Parsed::Error(error) => {
                let complaint = Complaint::new(status, headers, redact(error, self.key()));
                let fault = self.adapt(&complaint, &request.sent);
                let fault = fault.unwrap_or_else(|| {
                    complaint.into_fault(self.model.provider.api_key_env.as_deref(), request.has_schema)
                });
                // Only a failure after the model may have started can have cost anything unseen.
                let is_free = bill == Bill::Unknown && !matches!(fault, Fault::Unavailable { .. });
                Err(CallError { fault, bill: if is_free { Bill::Free } else { bill } })
            }
        }
    }

    /// A cost that the provider reports stands; otherwise it follows from the prices, if there are any.
    fn priced(&self, Metered { usage, is_flex }: Metered, tier: Tier, cache: CacheRetention) -> Usage {
        let discount = if is_flex || tier == Tier::Batch { halved } else { std::convert::identity };
        let listed = || self.model.prices.map(|prices| discount(prices.cost(&usage, cache)));
        Usage { cost_usd: usage.cost_usd.or_else(listed), ..usage }
    }

    /// Learns from a refused parameter.
    fn adapt(&self, complaint: &Complaint, sent: &Sent) -> Option<Fault> {
        let lesson = sent.lesson(complaint)?;
        let mut capabilities = lock(&self.capabilities);
        let before = *capabilities;
        capabilities.learn(lesson);
        if *capabilities != before {
            tracing::warn!(
                model = self.model.key(),
                "changing a parameter that the provider refused: {}",
                complaint.message
            );
        }
        Some(Fault::Adapted)
    }
}

fn halved(cost: Usd) -> Usd {
    Usd { nanos: cost.nanos.div_ceil(2) }
}

fn http_connection(model: &Model) -> Result<Connection, ClientError> {
    let provider = &model.provider;
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    if provider.kind == ProviderKind::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    let mut key = None;
    if let Some(variable) = &provider.api_key_env {
        let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
        if secret.is_empty() {
            return Err(ClientError::MissingKey { model: model.key(), variable: variable.clone() });
        }
        let (name, value) = match provider.kind {
            ProviderKind::Azure => ("api-key", secret.clone()),
            ProviderKind::Anthropic => ("x-api-key", secret.clone()),
            ProviderKind::Gemini => ("x-goog-api-key", secret.clone()),
            _ => ("authorization", format!("Bearer {secret}")),
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| ClientError::MalformedKey(variable.clone()))?;
        value.set_sensitive(true);
        headers.insert(name, value);
        key = Some(secret);
    }
    // A redirect would take the key along. The deadline is on the whole call, as padding defeats an idle timeout.
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("fieldmill/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        .no_gzip()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .timeout(provider.timeout);
    if provider.base_url.scheme() == "http" {
        // Reading the system's certificates is the slowest part of starting up.
        builder = builder.tls_certs_only([]);
    }
    let http = builder.build().map_err(|error| ClientError::Tls(describe(error)))?;
    Ok(Connection::Http { http, url: wire::url(model), key })
}

pub(crate) async fn exchange(
    request: reqwest::RequestBuilder,
    max_bytes: usize,
) -> Result<(u16, HeaderMap, Vec<u8>), CallError> {
    let unavailable = |cause, bill| CallError { fault: Fault::Unavailable { cause, retry_after: None }, bill };
    let lost = |error: reqwest::Error| {
        let bill = if error.is_connect() { Bill::Free } else { Bill::Unknown };
        unavailable(describe(error), bill)
    };
    let mut response = request.send().await.map_err(lost)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(lost)? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Err(unavailable(format!("the response is longer than {max_bytes} bytes"), Bill::Unknown));
        }
    }
    Ok((response.status().as_u16(), std::mem::take(response.headers_mut()), body))
}

/// The error with its causes, and without the URL, which may hold a password.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

pub(crate) fn error_in(body: &[u8]) -> Value {
    match serde_json::from_slice::<Value>(body) {
        Ok(mut json) => json.get_mut("error").map(Value::take).unwrap_or(json),
        Err(_) if body.trim_ascii().is_empty() => "the response is empty".into(),
        Err(_) => String::from_utf8_lossy(body).into(),
    }
}

/// Some servers repeat the key in their complaint about it.
pub(crate) fn redact(error: Value, key: Option<&str>) -> Value {
    match (error, key) {
        // A short placeholder, as local servers take, is no secret and is part of too many words.
        (Value::String(text), Some(key)) if key.len() >= 8 => text.replace(key, "[key]").into(),
        (Value::Array(items), _) => items.into_iter().map(|item| redact(item, key)).collect(),
        (Value::Object(members), _) => {
            Value::Object(members.into_iter().map(|(name, value)| (name, redact(value, key))).collect())
        }
        (other, _) => other,
    }
}
