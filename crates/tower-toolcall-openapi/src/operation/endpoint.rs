//! Reads one operation.

use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde_json::{Value, json};
use tower_toolcall::Definition;

use super::{
    Hideable, Operation,
    body::{Body, DeclaredBody},
    names,
    parameter::{Declared, Format, Location, Parameter},
    result::result_of,
    template::Template,
};
use crate::{
    address::{Address, Servers},
    document::Document,
    schema::{Converter, Detail, Fault, Object, Patterns, drop_properties, size},
    text::{flag, prose, shortened},
};

/// Some providers take no longer description of a function.
const DESCRIPTION_BYTES: usize = 1024;
/// Each function has its own copy of what it refers to, so a small document could otherwise fill any memory.
const MAX_TOTAL_BYTES: usize = 32 << 20;
const KEY_HEADERS: [&str; 2] = ["idempotency-key", "x-idempotency-key"];
/// The specification has the first three ignored. The rest would let a model redirect or reframe the request.
const OUR_HEADERS: &str = "accept content-type authorization accept-encoding connection content-length cookie expect \
                           host proxy-authorization te trailer transfer-encoding upgrade";

/// All that is needed to make an operation's request from its arguments.
pub(crate) struct Endpoint {
    pub(crate) method: Method,
    pub(crate) address: Address,
    pub(crate) template: Template,
    pub(crate) parameters: Vec<Parameter>,
    /// The parameters that the model has no say in.
    pub(crate) withheld: Vec<(Location, String)>,
    pub(crate) body: Option<Body>,
    pub(crate) accept: Option<HeaderValue>,
    pub(crate) key_header: Option<HeaderName>,
    /// It takes a key even as a read.
    pub(crate) declares_key: bool,
}

/// What the operations of a document have in common.
pub(crate) struct Reader<'d> {
    pub(crate) document: &'d Document,
    pub(crate) servers: &'d Servers,
    pub(crate) headers: &'d HeaderMap,
    pub(crate) hidden: &'d [String],
    pub(crate) hideable: Hideable,
    pub(crate) key_header: Option<HeaderName>,
    pub(crate) max_bytes: usize,
    pub(crate) patterns: Patterns,
    /// The size of the schemas that have been made so far.
    pub(crate) total_bytes: usize,
}

impl<'d> Reader<'d> {
    pub(crate) fn read(
        &mut self,
        operation: &Operation,
        owners: [&'d Value; 2],
    ) -> Result<(Definition, Endpoint), String> {
        if self.total_bytes > MAX_TOTAL_BYTES {
            return Err(format!(
                "the schemas of the operations before it have reached the limit of {} MiB",
                MAX_TOTAL_BYTES >> 20
            ));
        }
        let (document, method) = (self.document, operation.method.clone());
        let mut declared = Declared::all(document, owners)?;
        for parameter in declared.iter().filter(|parameter| parameter.location != Location::Body) {
            self.hideable.add(&parameter.name, parameter.location == Location::Header);
        }
        let address = self.servers.of(owners)?;
        let takes_body = !matches!(method, Method::GET | Method::HEAD);
        // The form of a GET is its query.
        for parameter in declared.iter_mut().filter(|parameter| parameter.location == Location::Form && !takes_body) {
            parameter.location = Location::Query;
        }
        let in_body = declared.extract_if(.., |it| matches!(it.location, Location::Body | Location::Form)).collect();
        let body = if takes_body { DeclaredBody::of(document, owners[0], in_body)? } else { None };
        let template = template_for(&operation.path, &mut declared)?;
        template.placeholders().for_each(|name| self.hideable.add(name, false));

        let declared_key = self.declared_key(&declared);
        let (declares_key, key_header) = (declared_key.is_some(), declared_key.or_else(|| self.key_header.clone()));
        let mut withheld = self.withheld(&address, &template);
        withheld.extend(key_header.iter().map(|name| (Location::Header, name.to_string())));
        let is_withheld = |it: &mut Declared<'_>| {
            withheld.iter().any(|(location, name)| *location == it.location && location.is_same(name, &it.name))
                || (it.location == Location::Header
                    && OUR_HEADERS.split(' ').any(|our| it.location.is_same(our, &it.name)))
        };
        if let Some(needed) = declared.extract_if(.., is_withheld).filter(|it| it.location == Location::Path).last() {
            return Err(format!("its path needs the hidden parameter {:?}", needed.name));
        }
        let is_illegal =
            |it: &mut Declared<'_>| it.location == Location::Header && it.name.parse::<HeaderName>().is_err();
        if let Some(needed) = declared.extract_if(.., is_illegal).filter(|it| it.is_required).last() {
            return Err(format!("it requires the header {:?}, which is not a legal name", needed.name));
        }

        let written: Vec<_> = declared.iter().map(|it| (it.name.as_str(), it.location)).collect();
        let arguments = names::of_arguments(&written, body.is_some());
        let (schema, body) = self.schema(&declared, &arguments, body.as_ref())?;
        let (returns, accept) = result_of(document, owners[0], &mut self.patterns);
        self.total_bytes += size(&schema) + returns.as_ref().map_or(0, size);
        let mut definition =
            Definition::new(&operation.name, description(operation, owners), schema).with_effect(operation.effect);
        if let Some(returns) = returns {
            definition = definition.with_returns(returns);
        }
        if method == Method::PATCH && body.is_some() {
            definition = definition.with_significant_defaults("/body");
        }

        let parameters = declared.into_iter().zip(arguments).map(
            |(Declared { name, location, format, is_required, .. }, argument)| Parameter {
                is_required,
                allows_slash: operation.with_slashes.contains(&name),
                name,
                argument,
                location,
                format,
            },
        );
        let (parameters, accept) = (parameters.collect(), accept.and_then(|accept| accept.parse().ok()));
        Ok((
            definition,
            Endpoint { method, address, template, parameters, withheld, body, accept, key_header, declares_key },
        ))
    }

    fn declared_key(&self, declared: &[Declared<'_>]) -> Option<HeaderName> {
        let headers = declared.iter().filter(|it| it.location == Location::Header);
        let mut names = headers.filter_map(|header| header.name.parse::<HeaderName>().ok());
        names.find(|name| KEY_HEADERS.contains(&name.as_str()) || Some(name) == self.key_header.as_ref())
    }

    fn withheld(&self, address: &Address, template: &Template) -> Vec<(Location, String)> {
        let everywhere = [Location::Path, Location::Query, Location::Header, Location::Cookie, Location::Body];
        let hidden = self.hidden.iter().flat_map(|name| everywhere.map(|location| (location, name.as_str())));
        let headers = self.headers.keys().map(|name| (Location::Header, name.as_str()));
        let cookies = self.headers.get_all(http::header::COOKIE).iter().filter_map(|value| value.to_str().ok());
        let cookies = cookies.flat_map(|value| value.split(';')).filter_map(|cookie| cookie.split_once('='));
        let query = address.query.iter().map(|(name, _)| name).chain(template.query.iter().map(|(name, _)| name));
        (api_keys(self.document).chain(hidden).chain(headers))
            .chain(cookies.map(|(name, _)| (Location::Cookie, name.trim())))
            .chain(query.map(|name| (Location::Query, name.as_str())))
            .map(|(location, name)| (location, name.to_owned()))
            .collect()
    }

    fn schema(
        &mut self,
        parameters: &[Declared<'d>],
        arguments: &[String],
        body: Option<&DeclaredBody<'d>>,
    ) -> Result<(Value, Option<Body>), String> {
        let made = Detail::of_arguments(self.max_bytes, |detail| {
            let mut converter = Converter::new(self.document, &mut self.patterns, detail);
            let (mut properties, mut required, mut sent) = (Object::new(), Vec::new(), None);
            for (parameter, argument) in parameters.iter().zip(arguments) {
                let mut schema = converter.convert(parameter.schema, parameter.description)?;
                if let Some(object) = schema.as_object_mut().filter(|_| parameter.is_spread()) {
                    converter.top_names().iter().for_each(|name| self.hideable.add(name, false));
                    drop_properties(object, &|name| self.hidden.iter().any(|hidden| hidden == name));
                }
                properties.insert(argument.clone(), schema);
                required.extend(parameter.is_required.then_some(argument.as_str()));
            }
            if let Some(declared) = body {
                if let Some((body, schema)) = declared.convert(&mut converter, self.hidden)? {
                    properties.insert("body".into(), schema);
                    required.extend(declared.is_required.then_some("body"));
                    sent = Some(body);
                }
                converter.top_names().iter().for_each(|name| self.hideable.add(name, false));
            }
            let mut schema =
                Object::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
            schema.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
            let definitions = converter.into_definitions()?;
            schema.extend((!definitions.is_empty()).then(|| ("$defs".to_owned(), definitions.into())));
            Ok((schema.into(), sent))
        });
        made.map_err(|fault| match fault {
            Fault::TooLarge => "its arguments are too many or too intricate for a model".to_owned(),
            Fault::Broken(reason) => reason,
        })
    }
}

/// The place and name of each `apiKey` scheme's parameter.
pub(crate) fn api_keys(document: &Document) -> impl Iterator<Item = (Location, &str)> {
    let components = document.get(&document.root, "components").unwrap_or(&Value::Null);
    let schemes = [(components, "securitySchemes"), (&document.root, "securityDefinitions")];
    let schemes = schemes.into_iter().filter_map(move |(owner, key)| document.entries(owner, key).ok()).flatten();
    schemes.filter_map(move |(_, scheme)| {
        let scheme = document.follow(scheme).ok().filter(|scheme| scheme["type"] == "apiKey")?;
        Some((Location::parse(scheme["in"].as_str()?)?, scheme["name"].as_str()?))
    })
}

/// Reads the path, and makes the path parameters those that it has, whatever the document declares.
fn template_for(path: &str, declared: &mut Vec<Declared<'_>>) -> Result<Template, String> {
    static TEXT: LazyLock<Value> = LazyLock::new(|| json!({"type": "string"}));
    let is_in_path = |it: &Declared<'_>, name: &str| it.location == Location::Path && it.name == name;
    let mut template = Template::new(path, |name| declared.iter().any(|it| is_in_path(it, name)))?;
    declared.iter().filter(|it| it.location == Location::Query).for_each(|it| template.make_way_for(&it.name));
    declared.retain(|it| it.location != Location::Path || template.placeholders().any(|name| name == it.name));
    for name in template.placeholders() {
        if !declared.iter().any(|it| is_in_path(it, name)) {
            let (location, description) = (Location::Path, &Value::Null);
            let format = Format::of(&Value::Null, location);
            declared.push(Declared {
                name: name.into(),
                location,
                is_required: true,
                format,
                schema: &TEXT,
                description,
            });
        }
    }
    Ok(template)
}

fn description(operation: &Operation, owners: [&Value; 2]) -> String {
    let text = |key| prose(owners.iter().find_map(|owner| owner[key].as_str()).unwrap_or_default(), DESCRIPTION_BYTES);
    let (summary, details) = (text("summary"), text("description"));
    let text = match summary.trim_end_matches('.') {
        "" if details.is_empty() => format!("{} {}", operation.method, operation.path),
        summary if details.starts_with(summary) => details,
        _ if details.is_empty() => summary,
        summary => format!("{summary}. {details}"),
    };
    let warning = if flag(&owners[0]["deprecated"]) == Some(true) { "Deprecated. " } else { "" };
    shortened(format!("{warning}{text}"), DESCRIPTION_BYTES)
}
