//! A Chromium's tabs, over the DevTools protocol.

use std::fmt::Write;
use std::time::Duration;

use fieldmill_core::{Digest, ErrorTag, Failure, PageOptions, excerpt};
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::{BrowserSettings, Bytes, SourceError};

const TAB_TIME: Duration = Duration::from_secs(30);
const RENDERS_AT_ONCE: usize = 4;
const MAX_OUTLINE_BYTES: usize = 50_000;
/// The element that a job is scoped to carries this attribute while the page is copied.
const SCOPE_MARK: &str = "data-fieldmill-scope";
const COPY: &str = "function (mark) {
    const element = mark && (this.nodeType === 1 ? this : this.parentElement ?? this.documentElement);
    if (mark && !element?.isConnected) return null;
    element?.setAttribute?.(mark, '');
    const copy = [location.href, '<!doctype html>' + document.documentElement.outerHTML];
    element?.removeAttribute?.(mark);
    return copy;
}";

pub struct Browser {
    pub(crate) settings: BrowserSettings,
    pub(crate) renders: Semaphore,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tab {
    #[serde(alias = "targetId")]
    pub tab_id: String,
    pub title: String,
    pub url: String,
}

/// One DevTools connection and, once it is attached, one tab's session on it.
pub(crate) struct DevTools {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    session: Option<Value>,
    last_id: u64,
}

fn lost(cause: impl std::fmt::Display) -> SourceError {
    // A job for a tab is often awaited by a person, and the tab does not outlive its browser.
    let cause = format!("the browser at `browser.url`: {cause}");
    SourceError::Unreachable { cause, retry_after: None, timeout: Some(Duration::from_secs(5)) }
}

impl Browser {
    pub(crate) fn new(settings: &BrowserSettings) -> Self {
        Self { settings: settings.clone(), renders: Semaphore::new(RENDERS_AT_ONCE) }
    }

    pub(crate) async fn connect(&self) -> Result<DevTools, SourceError> {
        let url = self.settings.url.as_deref();
        let url = url.ok_or_else(|| {
            SourceError::refused("there is no browser: set `browser.url` to a Chromium's debugging address")
        })?;
        let address = if url.starts_with("ws") { url.to_owned() } else { socket_address(url).await.map_err(lost)? };
        let (socket, _) =
            tokio_tungstenite::connect_async_with_config(address, Some(roomy()), true).await.map_err(lost)?;
        Ok(DevTools { socket, session: None, last_id: 0 })
    }

    async fn with_tab<T>(
        &self,
        tab: &str,
        work: impl AsyncFnOnce(DevTools) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let attached = async {
            let mut tools = self.connect().await?;
            tools.attach(tab).await.map_err(|error| match error {
                SourceError::Failed(_) => {
                    SourceError::refused(format_args!("the browser has no tab {:?}", excerpt(tab, 100)))
                }
                error => error,
            })?;
            work(tools).await
        };
        tokio::time::timeout(TAB_TIME, attached)
            .await
            .unwrap_or_else(|_| Err(SourceError::refused("the tab does not answer")))
    }

    pub async fn tabs(&self) -> Result<Vec<Tab>, SourceError> {
        let mut listed = self.connect().await?.call("Target.getTargets", json!({"filter": [{"type": "page"}]})).await?;
        serde_json::from_value(listed["targetInfos"].take()).map_err(lost)
    }

    /// The tab's elements, one a line, each with its `ref_id`.
    pub async fn outline(&self, tab: &str) -> Result<String, SourceError> {
        self.with_tab(tab, async |mut tools| {
            let load = tools.load_mark().await?;
            let mut listed = tools.call("DOM.getFlattenedDocument", json!({"depth": -1})).await?;
            Ok(outline(&serde_json::from_value::<Vec<DomNode>>(listed["nodes"].take()).map_err(lost)?, &load))
        })
        .await
    }

    /// The tab as it is now. A node that `options` name becomes their `selector`.
    pub(crate) async fn snapshot(&self, tab: &str, options: &mut PageOptions) -> Result<Bytes<'static>, SourceError> {
        let reference = options.ref_id.take();
        let mut node = options.backend_node_id.take();
        if reference.is_some() || node.is_some() {
            options.selector = Some(format!("[{SCOPE_MARK}]"));
        }
        self.with_tab(tab, async |mut tools| {
            if let Some(reference) = reference {
                let load = tools.load_mark().await?;
                let number = reference.strip_prefix("ref_").and_then(|rest| rest.strip_suffix(&load)?.parse().ok());
                node = Some(number.ok_or_else(stale_scope)?);
            }
            tools.copy(node).await
        })
        .await
    }
}

fn stale_scope() -> SourceError {
    Failure::new(
        ErrorTag::InputValidationError,
        "the `ref_id` or `backendNodeId` matches nothing in the tab: read the page again",
    )
    .into()
}

fn roomy() -> tokio_tungstenite::tungstenite::protocol::WebSocketConfig {
    tokio_tungstenite::tungstenite::protocol::WebSocketConfig::default().max_frame_size(Some(64 << 20))
}

async fn socket_address(url: &str) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(5)).build()?;
    let version = client.get(format!("{}/json/version", url.trim_end_matches('/'))).send().await?.bytes().await?;
    let version: Value = serde_json::from_slice(&version)?;
    Ok(version["webSocketDebuggerUrl"].as_str().ok_or("it is not a Chromium's debugging address")?.to_owned())
}

impl DevTools {
    pub async fn send(&mut self, method: &str, params: Value) -> Result<(), SourceError> {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.socket.send(Message::text(message.to_string())).await.map_err(lost)
    }

    /// An event or a reply.
    pub async fn receive(&mut self) -> Result<Value, SourceError> {
        loop {
            if let Message::Text(text) = self.socket.next().await.ok_or_else(|| lost("it has closed"))?.map_err(lost)? {
                return serde_json::from_str(&text)
                    .map_err(|error| SourceError::refused(format_args!("the tab cannot be read: {error}")));
            }
        }
    }

    /// Events that come before the reply are passed over.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, SourceError> {
        self.send(method, params).await?;
        loop {
            let mut message = self.receive().await?;
            match message["error"]["message"].as_str() {
                _ if message["id"] != self.last_id => {}
                Some(problem) => {
                    return Err(SourceError::refused(format_args!("the browser refused {method}: {problem}")));
                }
                None => return Ok(message["result"].take()),
            }
        }
    }

    pub async fn attach(&mut self, tab: &str) -> Result<(), SourceError> {
        let mut attached = self.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true})).await?;
        self.session = Some(attached["sessionId"].take());
        self.call("DOM.enable", json!({})).await.map(drop)
    }

    /// Returns a mark that differs for each page that the tab loads, since node numbers are reused.
    async fn load_mark(&mut self) -> Result<String, SourceError> {
        let frames = self.call("Page.getFrameTree", json!({})).await?;
        let load = frames["frameTree"]["frame"]["loaderId"].to_string();
        Ok(format!("_{}", &Digest::of(&[load.as_bytes()]).to_string()[..4]))
    }

    pub async fn copy(&mut self, node: Option<u64>) -> Result<Bytes<'static>, SourceError> {
        let object = match node {
            Some(node) => {
                self.call("DOM.resolveNode", json!({"backendNodeId": node})).await.map_err(|_| stale_scope())?["object"]
                    .take()
            }
            None => self.call("Runtime.evaluate", json!({"expression": "document"})).await?["result"].take(),
        };
        let mark = json!({"value": node.map(|_| SCOPE_MARK)});
        let call = json!({"objectId": object["objectId"], "functionDeclaration": COPY, "arguments": [mark], "returnByValue": true});
        let copy = self.call("Runtime.callFunctionOn", call).await?["result"]["value"].take();
        let (url, html): (String, String) = serde_json::from_value(copy).map_err(|_| {
            if node.is_some() { stale_scope() } else { SourceError::refused("the tab has no document") }
        })?;
        let content_type = Some("text/html; charset=utf-8".into());
        Ok(Bytes { data: html.into_bytes().into(), name: String::new(), content_type, url: Some(url) })
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct DomNode {
    node_id: u64,
    parent_id: u64,
    backend_node_id: u64,
    node_name: String,
    local_name: String,
    node_value: String,
    /// The attributes as alternating names and values.
    attributes: Vec<String>,
}

fn outline(nodes: &[DomNode], load_mark: &str) -> String {
    let mut children: std::collections::HashMap<u64, Vec<&DomNode>> = Default::default();
    for node in nodes.iter() {
        children.entry(node.parent_id).or_default().push(node);
    }
    let mut open: Vec<(&DomNode, usize)> =
        nodes.iter().find(|node| node.local_name == "body").map(|body| (body, 0)).into_iter().collect();
    let mut outline = String::new();
    while let Some((node, depth)) = open.pop() {
        if outline.len() > MAX_OUTLINE_BYTES {
            return outline + "… The rest is left out; scope by `selector` there.\n";
        }
        let inner = children.get(&node.node_id).map_or(&[][..], Vec::as_slice);
        let attribute = |name: &str, sign: &str| {
            let value = node.attributes.chunks(2).find(|pair| pair[0] == name).and_then(|pair| pair.get(1));
            value
                .into_iter()
                .flat_map(|value| value.split_whitespace())
                .take(3)
                .map(|word| format!("{sign}{word}"))
                .collect::<String>()
        };
        let texts = inner
            .iter()
            .filter(|child| child.node_name == "#text")
            .flat_map(|child| child.node_value.split_whitespace());
        let text = texts.collect::<Vec<_>>().join(" ");
        let (id, name) =
            (node.backend_node_id, format!("{}{}{}", node.local_name, attribute("id", "#"), attribute("class", ".")));
        let line = format!("{:depth$}[ref_{id}{load_mark}] {name} {}", "", excerpt(&text, 120));
        let _ = writeln!(outline, "{}", line.trim_end());
        let is_shown = |child: &&&DomNode| {
            !["", "script", "style", "svg", "noscript"].contains(&&*child.local_name)
                && !child.node_name.starts_with("::")
        };
        open.extend(inner.iter().rev().filter(is_shown).map(|child| (*child, depth + 1)));
    }
    outline
}
