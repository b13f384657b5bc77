//! `fieldmill mcp`, called through the official client.

use std::process::Stdio;

use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::Project;

pub struct Mcp {
    client: RunningService<RoleClient, ()>,
    _server: Child,
}

impl Mcp {
    pub async fn start(project: &Project) -> Self {
        let mut command = Command::from(project.command("mcp"));
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let client = ().serve((server.stdout.take().unwrap(), server.stdin.take().unwrap())).await.unwrap();
        Self { client, _server: server }
    }

    pub async fn tools(&self) -> Vec<String> {
        self.client.list_all_tools().await.unwrap().into_iter().map(|tool| tool.name.into()).collect()
    }

    /// The tool's structured content, as an error if it is marked as one.
    pub async fn call(&self, tool: &'static str, arguments: Value) -> Result<Value, Value> {
        let Value::Object(arguments) = arguments else { panic!("arguments are an object") };
        let result = self.client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await.unwrap();
        let content = result.structured_content.unwrap();
        if result.is_error == Some(true) { Err(content) } else { Ok(content) }
    }
}
