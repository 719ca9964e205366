//! Writes the `body` argument in its media type.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use serde_json::Value;
use tower_toolcall::{Error, message::Attachment};
use uuid::Uuid;

use super::{
    check_nested_keys, list_is_lost, may_set, pointer,
    style::{Escape, loses_a_list, pairs, text},
};
use crate::{
    operation::body::{BYTES, Body, Field, JSON, Kind},
    schema::Object,
    text::{escaped, list},
};

/// The media type, and the bytes. `is_withheld` knows the properties that the model may not set.
pub(super) fn encode(
    body: &Body,
    value: &Value,
    is_withheld: &dyn Fn(&str) -> bool,
) -> Result<(String, Vec<u8>), Error> {
    let mut keys = value.as_object().into_iter().flat_map(Object::keys);
    if let Some(key) = keys.find(|key| !body.properties.contains(*key) && is_withheld(key)) {
        return Err(Error::invalid_argument(pointer(&["body", key]), "this property cannot be set; leave it out"));
    }
    let form = Form { body, is_withheld };
    let bytes = match (body.kind, value) {
        (Kind::Json, _) => value.to_string().into(),
        (Kind::Form, Value::Object(members)) => form.urlencoded(members)?.into(),
        (Kind::Multipart, Value::Object(members)) => return form.multipart(members),
        (Kind::Multipart, _) => {
            return Err(Error::invalid_argument("/body", "give an object, with a property for each part"));
        }
        (Kind::Form | Kind::Text, _) => text(value).into_owned().into(),
        (Kind::Bytes, _) => decoded(&text(value), "/body")?,
    };
    Ok((body.media_type.clone(), bytes))
}

struct Form<'a> {
    body: &'a Body,
    is_withheld: &'a dyn Fn(&str) -> bool,
}

struct Part {
    name: String,
    file_name: Option<String>,
    media_type: Option<String>,
    bytes: Vec<u8>,
}

impl Form<'_> {
    fn field(&self, name: &str) -> &Field {
        self.body.fields.get(name).unwrap_or(&Field { format: None, media_type: None, is_file: false })
    }

    fn check_lists(&self, members: &Object) -> Result<(), Error> {
        let is_lost = |(name, value): &(&String, &Value)| match self.field(name).format {
            Some(format) => loses_a_list(name, value, format),
            None => self.plain(name, value).is_empty(),
        };
        members.iter().find(is_lost).map_or(Ok(()), |(name, _)| Err(list_is_lost(&["body", name])))
    }

    /// The pairs of a field that has a style.
    fn styled(&self, name: &str, value: &Value, escape: Escape) -> Result<Option<Vec<(String, String)>>, Error> {
        let Some(format) = self.field(name).format else { return Ok(None) };
        check_nested_keys(&["body", name], value, format)?;
        let pairs = pairs(name, value, format, escape);
        let is_taken = |key: &str| {
            (self.is_withheld)(key) || self.body.properties.iter().any(|other| other != name && may_set(key, other))
        };
        match pairs.iter().find(|(key, _)| key != name && is_taken(key)) {
            Some((key, _)) => Err(super::name_is_taken(&["body", name], key)),
            None => Ok(Some(pairs)),
        }
    }

    /// The values of a field that has no style: a list is repeated, unless the field is JSON as a whole.
    fn plain<'v>(&self, name: &str, value: &'v Value) -> &'v [Value] {
        let is_json = self.field(name).media_type.as_deref().is_some_and(|it| Kind::of(it) == Kind::Json);
        if is_json || value.is_null() { std::slice::from_ref(value) } else { list(value) }
    }

    fn urlencoded(&self, members: &Object) -> Result<String, Error> {
        self.check_lists(members)?;
        let mut all = Vec::new();
        for (name, value) in members {
            let plain = || self.plain(name, value).iter().map(|item| (name.clone(), escaped(&text(item)))).collect();
            all.extend(self.styled(name, value, Escape::Percent)?.unwrap_or_else(plain));
        }
        Ok(all.iter().map(|(name, value)| format!("{}={value}", escaped(name))).collect::<Vec<_>>().join("&"))
    }

    fn multipart(&self, members: &Object) -> Result<(String, Vec<u8>), Error> {
        self.check_lists(members)?;
        let mut parts = Vec::new();
        for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            parts.extend(self.parts(name, value, members)?);
        }
        // Some servers start on a file as it arrives, and need the other fields by then.
        parts.sort_by_key(|part| part.file_name.is_some());
        let (boundary, mut bytes) = (Uuid::new_v4().simple().to_string(), Vec::new());
        let quoted =
            |text: &str| text.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A");
        for Part { name, file_name, media_type, bytes: content } in parts {
            let file_name = file_name.map(|name| format!("; filename=\"{}\"", quoted(&name))).unwrap_or_default();
            let media_type = media_type.map(|it| format!("Content-Type: {}\r\n", it.replace(['\r', '\n'], "")));
            let disposition = format!("Content-Disposition: form-data; name=\"{}\"{file_name}", quoted(&name));
            bytes.extend(format!("--{boundary}\r\n{disposition}\r\n{}\r\n", media_type.unwrap_or_default()).bytes());
            bytes.extend(content);
            bytes.extend(b"\r\n");
        }
        bytes.extend(format!("--{boundary}--\r\n").bytes());
        let essence = self.body.media_type.split(';').next().unwrap_or_default();
        Ok((format!("{essence}; boundary={boundary}"), bytes))
    }

    fn parts(&self, name: &str, value: &Value, siblings: &Object) -> Result<Vec<Part>, Error> {
        let field = self.field(name);
        let part = |name: &str, media_type, text: &str| Part {
            name: name.into(),
            file_name: None,
            media_type,
            bytes: text.into(),
        };
        if field.is_file && list(value).iter().all(Value::is_string) {
            return list(value).iter().map(|content| file(name, field, &text(content), siblings)).collect();
        }
        if let Some(pairs) = self.styled(name, value, Escape::Nothing)? {
            return Ok(pairs.iter().map(|(name, value)| part(name, None, value)).collect());
        }
        let parts = self.plain(name, value).iter().map(|item| {
            let own = (item.is_object() || item.is_array()).then(|| JSON.to_owned());
            part(name, own.or_else(|| one_type(field).map(str::to_owned)), &text(item))
        });
        Ok(parts.collect())
    }
}

/// The field's media type, unless it is a range or a choice.
fn one_type(field: &Field) -> Option<&str> {
    field.media_type.as_deref().filter(|media_type| !media_type.contains(['*', ',']))
}

fn file(name: &str, field: &Field, content: &str, siblings: &Object) -> Result<Part, Error> {
    let labelled = content.strip_prefix("data:").and_then(|url| url.split([';', ',']).next());
    let label = one_type(field).or(labelled).unwrap_or(BYTES);
    let file = Attachment::new(label, decoded(content, &pointer(&["body", name]))?);
    // Servers go by the extension, so a known kind of file gets its own.
    let extension = match file.media_type().split_once('/').map_or("", |(_, subtype)| subtype) {
        "plain" => "txt",
        known if known.chars().all(|c| c.is_ascii_alphanumeric()) => known,
        _ => "bin",
    };
    let given = ["filename", "fileName", "file_name"]
        .iter()
        .filter(|key| **key != name)
        .find_map(|key| siblings.get(*key)?.as_str());
    let given =
        given.and_then(|path| path.rsplit(['/', '\\']).next()).filter(|given| !given.trim_matches('.').is_empty());
    let file_name = given.map_or_else(|| format!("file.{extension}"), str::to_owned);
    let (media_type, bytes) = (Some(file.media_type().to_owned()), file.bytes().to_vec());
    Ok(Part { name: name.into(), file_name: Some(file_name), media_type, bytes })
}

/// Models wrap base64 in lines or in a `data:` URL, drop its padding, and use the alphabet for URLs.
fn decoded(text: &str, pointer: &str) -> Result<Vec<u8>, Error> {
    const ANY_PADDING: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let text = text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).map_or(text, |(_, data)| data);
    let text = text.trim().replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
    let bytes = GeneralPurpose::new(&alphabet::STANDARD, ANY_PADDING).decode(text);
    bytes.map_err(|_| Error::invalid_argument(pointer, "this is not base64; give the file's content in base64"))
}
