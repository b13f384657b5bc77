//! Loading a page in the browser, for pages that scripts build.
//!
//! The browser gets no network of its own: each of its requests is made here, through the guard.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use crate::browser::DevTools;
use crate::fetch::Fetcher;
use crate::{Browser, Bytes, SourceError};

/// A page counts as built once it has loaded and asked for nothing more in this time.
const QUIET: Duration = Duration::from_millis(700);
const MAX_REQUESTS: usize = 300;
/// No such name exists, so whatever escapes being intercepted, such as a WebSocket, goes nowhere.
const DEAD_PROXY: &str = "http://no-network.invalid:1";

impl Browser {
    pub(crate) async fn render(&self, fetcher: &Fetcher, url: &str) -> Result<Bytes<'static>, SourceError> {
        if !self.settings.render {
            return Err(SourceError::refused("rendering is off: set `browser.url` and `browser.render = true`"));
        }
        let page = fetcher.get(url).await?;
        if page.content_type.as_ref().is_some_and(|kind| !kind.contains("html")) {
            return Ok(page);
        }
        let _place = self.renders.acquire().await;
        let rendering = async {
            let mut tools = self.connect().await?;
            let context = json!({"disposeOnDetach": true, "proxyServer": DEAD_PROXY, "proxyBypassList": "<-loopback>"});
            let context = tools.call("Target.createBrowserContext", context).await?["browserContextId"].take();
            let tab =
                tools.call("Target.createTarget", json!({"url": "about:blank", "browserContextId": context})).await?;
            tools.attach(tab["targetId"].as_str().unwrap_or_default()).await?;
            tools.call("Page.enable", json!({})).await?;
            tools.call("Fetch.enable", json!({})).await?;
            tools.send("Page.navigate", json!({"url": page.url})).await?;
            serve_requests(&mut tools, fetcher, page).await?;
            tools.copy(None).await
        };
        let too_slow = |_| Err(SourceError::refused("the page did not finish loading within `fetch.timeout_seconds`"));
        tokio::time::timeout(fetcher.timeout(), rendering).await.unwrap_or_else(too_slow)
    }
}

async fn serve_requests(tools: &mut DevTools, fetcher: &Fetcher, page: Bytes<'_>) -> Result<(), SourceError> {
    let mut page = Some(page);
    let mut open = FuturesUnordered::new();
    let mut requests = 0;
    let mut is_loaded = false;
    // A page that polls is never quiet.
    let enough = tokio::time::Instant::now() + fetcher.timeout() / 3;
    loop {
        let mut event = tokio::select! {
            event = tools.receive() => event?,
            Some((method, params)) = open.next() => {
                tools.send(method, params).await?;
                continue;
            }
            () = tokio::time::sleep(QUIET), if is_loaded && open.is_empty() => return Ok(()),
            () = tokio::time::sleep_until(enough), if is_loaded => return Ok(()),
        };
        let paused = event["params"].take();
        match event["method"].as_str().unwrap_or_default() {
            "Page.loadEventFired" => is_loaded = page.is_none(),
            "Page.javascriptDialogOpening" => {
                tools.send("Page.handleJavaScriptDialog", json!({"accept": false})).await?
            }
            "Fetch.requestPaused" => match page.take() {
                Some(page) => {
                    let content_type = page.content_type.as_deref().unwrap_or("text/html");
                    tools
                        .send(
                            "Fetch.fulfillRequest",
                            reply(&paused, 200, [("content-type", content_type)].into_iter(), &page.data),
                        )
                        .await?;
                }
                None => {
                    requests += 1;
                    open.push(forward(fetcher, paused, requests <= MAX_REQUESTS));
                }
            },
            _ => {}
        }
    }
}

/// The command that answers one of the browser's requests.
async fn forward(fetcher: &Fetcher, paused: Value, is_allowed: bool) -> (&'static str, Value) {
    let request = &paused["request"];
    let fetch = async {
        let is_needed = !matches!(paused["resourceType"].as_str()?, "Image" | "Media" | "Font" | "Stylesheet" | "Ping");
        let method = request["method"].as_str()?.parse().ok()?;
        let url = request["url"].as_str()?.parse().ok()?;
        let given = request["headers"].as_object().filter(|_| is_needed && is_allowed)?.iter();
        let header =
            |(name, value): (&String, &Value)| Some((HeaderName::try_from(name).ok()?, value.as_str()?.parse().ok()?));
        let mut headers: HeaderMap = given.filter_map(header).collect();
        for name in ["user-agent", "accept-encoding", "host"] {
            headers.remove(name);
        }
        fetcher.request(method, &url, headers, request["postData"].as_str().map(Vec::from)).await.ok()
    };
    match fetch.await {
        Some(response) => {
            let headers =
                response.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
            ("Fetch.fulfillRequest", reply(&paused, response.status, headers, &response.body))
        }
        None => ("Fetch.failRequest", json!({"requestId": paused["requestId"], "errorReason": "BlockedByClient"})),
    }
}

fn reply<'a>(paused: &Value, status: u16, headers: impl Iterator<Item = (&'a str, &'a str)>, body: &[u8]) -> Value {
    let headers: Vec<Value> = headers.map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({"requestId": paused["requestId"], "responseCode": status, "responseHeaders": headers, "body": BASE64_STANDARD.encode(body)})
}
