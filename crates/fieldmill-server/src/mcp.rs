//! Extraction as MCP tools, over standard input and output.

use std::sync::Arc;

use fieldmill_core::{Example, Models, OutputHandle, OutputPage, PageOptions, PageRequest, Status, Submission};
use fieldmill_engine::Engine;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::error::{ApiError, Result};
use crate::extraction::Extraction;

/// The arguments that make the extractor. The others make the job.
const EXTRACTOR_KEYS: [&str; 8] =
    ["schema", "mode", "model", "systemPrompt", "examples", "strictMode", "maxRetries", "defaultValue"];

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes the arguments, which are read as an extractor and a job")]
struct ExtractData {
    /// A tab of the browser; `read_page` lists them. Give this, `url` or `content`.
    tab_id: Option<String>,
    /// A page to fetch; beside `content`, only its address.
    url: Option<String>,
    /// A page's HTML.
    content: Option<String>,
    /// The JSON Schema of the record. Only `semantic` mode needs none.
    schema: Option<Map<String, Value>>,
    /// The model to ask in the modes `model` and `auto`.
    model: Option<Models>,
    #[schemars(flatten)]
    page: PageOptions,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes the arguments, which are read as an extractor and a job")]
struct Extract {
    /// The text to read.
    content: String,
    /// A JSON Schema, or fields such as `{"name": {"type": "string"}}`.
    schema: Option<Map<String, Value>>,
    system_prompt: Option<String>,
    examples: Option<Vec<Example>>,
    /// Whether the answer must fit the schema. On unless given.
    strict_mode: Option<bool>,
    /// How often a wrong answer is sent back. 3 unless given.
    max_retries: Option<u32>,
    /// Stands in for the output if extraction fails.
    default_value: Option<Value>,
    model: Option<Models>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReadPage {
    /// Leave it out to list the tabs.
    tab_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct OutputFetch {
    output_handle: String,
    #[serde(flatten)]
    page: PageRequest,
}

struct Tools(Extraction);

fn tool<T: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    // Some clients follow no `$ref`.
    let generator = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<T>().as_object().cloned().unwrap_or_default();
    Tool::new(name, description, Arc::new(schema))
}

fn arguments_of<T: DeserializeOwned>(arguments: Map<String, Value>) -> Result<T> {
    serde_json::from_value(arguments.into()).map_err(ApiError::invalid)
}

impl Tools {
    async fn extract(&self, mut arguments: Map<String, Value>, usual_mode: &str) -> Result<CallToolResult> {
        arguments.retain(|key, value| !value.is_null() || key == "defaultValue");
        let mut definition: Map<_, _> =
            EXTRACTOR_KEYS.iter().filter_map(|key| arguments.shift_remove_entry(*key)).collect();
        // These two are checked together with the mode and the schema.
        definition.extend(["query", "multiple"].iter().filter_map(|key| arguments.shift_remove_entry(*key)));
        definition.entry("mode").or_insert(usual_mode.into());
        let Submission { job, .. } = Submission::from_message(Value::from(arguments).to_string().as_bytes())?;
        let result = self.0.run(definition.into(), job, None).await?;
        let is_usable = result.status == Status::Success || result.defaulted;
        Ok(if is_usable { CallToolResult::structured } else { CallToolResult::structured_error }(json!(result)))
    }

    async fn read_page(&self, ReadPage { tab_id }: ReadPage) -> Result<CallToolResult> {
        let browser = &self.0.engine.sources().browser;
        Ok(CallToolResult::structured(match tab_id {
            Some(tab) => json!({"tabId": tab, "outline": browser.outline(&tab).await.map_err(ApiError::invalid)?}),
            None => json!({"tabs": browser.tabs().await.map_err(ApiError::invalid)?}),
        }))
    }

    async fn fetch_output(&self, OutputFetch { output_handle, page }: OutputFetch) -> Result<CallToolResult> {
        let output = self
            .0
            .engine
            .handle_output(&output_handle)
            .await
            .ok_or_else(|| ApiError::missing(OutputHandle::UNKNOWN))?;
        Ok(CallToolResult::structured(json!(OutputPage::of(&output_handle, &output, page).map_err(ApiError::invalid)?)))
    }

    async fn call(&self, name: &str, arguments: Map<String, Value>) -> Result<Option<CallToolResult>> {
        Ok(Some(match name {
            "extract_data" => self.extract(arguments, "fast").await?,
            "extract" => self.extract(arguments, "model").await?,
            "read_page" => self.read_page(arguments_of(arguments)?).await?,
            "oc_output_fetch" => self.fetch_output(arguments_of(arguments)?).await?,
            _ => return Ok(None),
        }))
    }
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("fieldmill", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![
            tool::<ExtractData>(
                "extract_data",
                "Fill a JSON Schema from a web page's markup and layout, with no model unless `mode` is `model` or `auto`. \
                 `multiple` reads a listing. `mode: semantic` gives the passages that match `query`. \
                 To read one region, give one of `selector`, `ref_id` and `backendNodeId`.",
            ),
            tool::<ReadPage>(
                "read_page",
                "Outline a browser tab, with a `ref_id` for each region. Without `tabId`, list the tabs.",
            ),
            tool::<OutputFetch>("oc_output_fetch", "Read a page of the output behind a handle."),
            tool::<Extract>("extract", "Turn text into a record that fits a schema, with a language model."),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let called =
            context.ct.run_until_cancelled(self.call(&request.name, request.arguments.unwrap_or_default())).await;
        match called.unwrap_or_else(|| Err(ApiError::invalid("the call was cancelled"))) {
            Ok(Some(result)) => Ok(CallToolResponse::Complete(result)),
            Ok(None) => Err(ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None)),
            Err(refusal) => Ok(CallToolResponse::Complete(CallToolResult::structured_error(json!(refusal)))),
        }
    }
}

/// Serves until the client closes standard input.
pub async fn serve_mcp(engine: Engine) -> std::io::Result<()> {
    let running =
        Tools(Extraction::new(engine)).serve(rmcp::transport::stdio()).await.map_err(std::io::Error::other)?;
    running.waiting().await.map(drop).map_err(std::io::Error::other)
}
