//! Fetching a page as a polite crawler does: by its robots.txt, at a set pace, and within limits.

use std::collections::HashMap;
use std::error::Error as _;
use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use fieldmill_core::{ErrorTag, Failure, excerpt, lock};
use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Client, Method, Proxy};
use texting_robots::Robot;
use tokio::time::Instant;
use url::Url;

use crate::guard::{Guard, PrivateAddress};
use crate::{Bytes, FetchSettings, SourceError};

const MAX_REDIRECTS: usize = 10;
const MAX_SITES: usize = 10_000;
const ROBOTS_LIFE: Duration = Duration::from_secs(3600);
/// The standard has crawlers read this much of a robots.txt.
const ROBOTS_BYTES: usize = 512 * 1024;
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// Keeps a host's pace across processes.
pub trait SharedPace: Send + Sync {
    /// Completes when one request may go to `host`.
    fn turn<'a>(&'a self, host: &'a str, per_minute: NonZeroU64) -> BoxFuture<'a, ()>;
}

pub(crate) struct Fetcher {
    settings: FetchSettings,
    guard: Guard,
    proxy: Option<Proxy>,
    headers: HeaderMap,
    host_headers: HashMap<String, HeaderMap>,
    /// The client is made on first use, since making it reads the system's certificates.
    client: OnceLock<Result<Client, String>>,
    sites: Mutex<HashMap<url::Origin, Arc<Site>>>,
    shared_pace: Option<Arc<dyn SharedPace>>,
}

#[derive(Default)]
struct Site {
    /// The site's robots.txt and when it was read. A site without one has no rules.
    robots: tokio::sync::Mutex<Option<(Instant, Option<Robot>)>>,
    next_request: Mutex<Option<Instant>>,
    line: tokio::sync::Mutex<()>,
}

pub(crate) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Fetcher {
    pub fn new(settings: &FetchSettings, shared_pace: Option<Arc<dyn SharedPace>>) -> Result<Self, String> {
        let header_map = |headers: &std::collections::BTreeMap<String, String>| {
            let header = |(name, value): (&String, &String)| {
                let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
                header.ok_or_else(|| format!("[fetch] the header {name:?} has characters that no header may have"))
            };
            headers.iter().map(header).collect::<Result<HeaderMap, String>>()
        };
        let headers = header_map(&settings.headers)?;
        if headers.contains_key("authorization") || headers.contains_key("cookie") {
            return Err(
                "`fetch.headers` go to any host that a job names: put secrets under `fetch.host_headers`".into()
            );
        }
        let host_headers =
            settings.host_headers.iter().map(|(host, headers)| Ok((host.to_lowercase(), header_map(headers)?)));
        let proxy = settings.proxy.as_deref().map(Proxy::all).transpose();
        Ok(Self {
            guard: Guard::new(settings.private_hosts.split(',')),
            proxy: proxy.map_err(|_| "`fetch.proxy` must look like http://host:3128")?,
            headers,
            host_headers: host_headers.collect::<Result<_, String>>()?,
            client: OnceLock::new(),
            sites: Mutex::default(),
            settings: settings.clone(),
            shared_pace,
        })
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.settings.timeout_seconds.get().into())
    }

    fn client(&self) -> Result<&Client, SourceError> {
        let build = || {
            let builder =
                Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(self.timeout());
            let builder = builder.user_agent(&self.settings.user_agent).default_headers(self.headers.clone());
            let builder = match self.proxy.clone() {
                Some(proxy) => builder.proxy(proxy),
                None => builder.dns_resolver(self.guard.clone()),
            };
            builder.build().map_err(|error| format!("cannot set up fetching: {error}"))
        };
        self.client.get_or_init(build).as_ref().map_err(SourceError::refused)
    }

    pub async fn get(&self, address: &str) -> Result<Bytes<'static>, SourceError> {
        let mut url = Url::parse(address.trim())
            .map_err(|error| SourceError::refused(format_args!("{:?} is not a URL: {error}", excerpt(address, 200))))?;
        for _ in 0..=MAX_REDIRECTS {
            let site = self.site(&url);
            let delay = self.obey_robots(&site, &url).await?;
            self.pace(&site, &url, delay).await;
            let response = self.request(Method::GET, &url, HeaderMap::new(), None).await?;
            if let Some(next) = redirect(&url, &response) {
                url = next;
                continue;
            }
            self.check_status(&site, &url, &response)?;
            let content_type = response.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
            let content_type = content_type.filter(|value| !value.contains("octet-stream")).map(str::to_owned);
            return Ok(Bytes {
                data: response.body.into(),
                name: url.path().to_owned(),
                content_type,
                url: Some(url.into()),
            });
        }
        Err(SourceError::refused(format_args!("more than {MAX_REDIRECTS} redirects")))
    }

    /// One guarded request, with no redirect followed.
    pub async fn request(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> Result<Response, SourceError> {
        let host = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = host.ok_or_else(|| SourceError::refused("only http:// and https:// addresses are fetched"))?;
        self.guard.check_literal(url).map_err(SourceError::refused)?;
        if self.proxy.is_some() {
            self.guard.check_name(host).await.map_err(SourceError::refused)?;
        }
        let own_headers = self.host_headers.get(host).cloned().unwrap_or_default();
        let request = self.client()?.request(method, url.clone()).headers(headers).headers(own_headers);
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
            match causes().find_map(|cause| cause.downcast_ref::<PrivateAddress>()) {
                Some(refusal) => SourceError::refused(refusal),
                None => self
                    .passing(causes().fold(format!("{host}: {error}"), |text, cause| format!("{text}: {cause}")), None),
            }
        };
        let mut response =
            body.into_iter().fold(request, reqwest::RequestBuilder::body).send().await.map_err(failed)?;
        let mut body = Vec::new();
        let limit = self.settings.max_bytes;
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > limit {
                let message = format!("{host} sent more than `fetch.max_bytes` ({limit})");
                return Err(Failure::new(ErrorTag::DocumentTooLargeError, message).into());
            }
        }
        Ok(Response { status: response.status().as_u16(), headers: std::mem::take(response.headers_mut()), body })
    }

    pub fn passing(&self, cause: String, retry_after: Option<Duration>) -> SourceError {
        SourceError::Unreachable {
            cause,
            retry_after,
            timeout: Some(Duration::from_secs(self.settings.deadline_seconds.into())),
        }
    }

    fn check_status(&self, site: &Site, url: &Url, response: &Response) -> Result<(), SourceError> {
        let cause = || {
            format!(
                "{}{} answered HTTP {}",
                url.host_str().unwrap_or_default(),
                excerpt(url.path(), 200),
                response.status
            )
        };
        match response.status {
            200..300 => Ok(()),
            408 | 429 | 500.. => {
                let seconds =
                    response.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
                let wait = seconds.map(Duration::from_secs);
                // The site's other jobs hold back too.
                let mut next = lock(&site.next_request);
                *next = (*next).max(wait.map(|wait| Instant::now() + wait.min(LONGEST_DELAY)));
                Err(self.passing(cause(), wait))
            }
            _ => Err(SourceError::refused(cause())),
        }
    }

    fn site(&self, url: &Url) -> Arc<Site> {
        let mut sites = lock(&self.sites);
        if sites.len() >= MAX_SITES {
            sites.retain(|_, site| Arc::strong_count(site) > 1);
        }
        sites.entry(url.origin()).or_default().clone()
    }

    /// The delay that the site asks for between requests.
    async fn obey_robots(&self, site: &Site, url: &Url) -> Result<Duration, SourceError> {
        let mut known = site.robots.lock().await;
        let (_, rules) = match known.take().filter(|(read, _)| read.elapsed() < ROBOTS_LIFE) {
            Some(fresh) => known.insert(fresh),
            None => known.insert((Instant::now(), self.read_robots(site, url).await?)),
        };
        match rules {
            Some(rules) if !rules.allowed(url.as_str()) => Err(SourceError::refused(format_args!(
                "the robots.txt of {} forbids this page",
                url.host_str().unwrap_or_default()
            ))),
            _ => {
                Ok(rules.as_ref().and_then(|rules| Duration::try_from_secs_f32(rules.delay?).ok()).unwrap_or_default())
            }
        }
    }

    async fn read_robots(&self, site: &Site, page: &Url) -> Result<Option<Robot>, SourceError> {
        let mut url = page.join("/robots.txt").unwrap_or_else(|_| page.clone());
        for _ in 0..=MAX_REDIRECTS {
            let response = self.request(Method::GET, &url, HeaderMap::new(), None).await?;
            match (redirect(&url, &response), self.check_status(site, &url, &response)) {
                (Some(next), _) => url = next,
                (None, Err(SourceError::Failed(_))) => break,
                (None, Err(passing)) => return Err(passing),
                (None, Ok(())) => {
                    let agent = self.settings.user_agent.split(['/', ' ']).next().unwrap_or_default();
                    let rules = Robot::new(agent, &response.body[..response.body.len().min(ROBOTS_BYTES)]);
                    return rules.map(Some).map_err(|error| {
                        SourceError::refused(format_args!("the site's robots.txt cannot be read: {error}"))
                    });
                }
            }
        }
        Ok(None)
    }

    async fn pace(&self, site: &Site, url: &Url, asked_delay: Duration) {
        let usual = Duration::from_secs(60).div_f64(self.settings.requests_per_minute.get() as f64);
        let spacing = usual.max(asked_delay.min(LONGEST_DELAY));
        let _first_in_line = site.line.lock().await;
        while let Some(next) = { *lock(&site.next_request) }.filter(|next| *next > Instant::now()) {
            tokio::time::sleep_until(next).await;
        }
        if let (Some(shared), Some(per_minute)) =
            (&self.shared_pace, NonZeroU64::new((60.0 / spacing.as_secs_f64()).round() as u64))
        {
            shared.turn(url.host_str().unwrap_or_default(), per_minute).await;
        }
        *lock(&site.next_request) = Some(Instant::now() + spacing);
    }
}

fn redirect(from: &Url, response: &Response) -> Option<Url> {
    let location = response.headers.get(LOCATION).filter(|_| (300..400).contains(&response.status))?;
    from.join(&String::from_utf8_lossy(location.as_bytes())).ok()
}
