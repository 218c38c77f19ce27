//! Works out an expression in a frame. Only a method call, `new`, or adding an object to a string runs code.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::classes::{Class, PRIMITIVES, simple_name};
use super::operators::{self, kind};
use super::packet::{Id, Outcome, Value};
use super::preview::{self, Reach};
use super::scope::{Place, Scope};
use super::syntax::{self, Expression};

/// What a name, or a chain of names, stands for.
#[derive(Clone)]
pub enum Meaning {
    Value(Value),
    Place(Place),
    Class(Arc<Class>),
    /// Nothing so far, but it may be the start of a package.
    Unknown(String),
}

/// Names an operand in a message.
fn written(expression: &Expression) -> String {
    match expression {
        Expression::Name(name) => name.clone(),
        Expression::Member(owner, name) => format!("{}.{name}", written(owner)),
        Expression::Index(owner, _) => format!("{}[…]", written(owner)),
        Expression::Call(_, name, _) => format!("{name}(…)"),
        _ => "the value".into(),
    }
}

impl Scope<'_> {
    pub async fn evaluate(&self, text: &str) -> Outcome<Value> {
        self.value(&syntax::parse(text)?).await
    }

    pub async fn preview(&self, text: &str, reach: Reach) -> Outcome<String> {
        Ok(self.vm.preview(&self.evaluate(text).await?, reach).await)
    }

    pub async fn test(&self, condition: &str) -> Outcome<bool> {
        self.truth(&syntax::parse(condition)?).await
    }

    async fn truth(&self, expression: &Expression) -> Outcome<bool> {
        match self.unboxed(self.value(expression).await?).await? {
            Value::Boolean(truth) => Ok(truth),
            other => Err(format!("{} is {}, not boolean", written(expression), kind(&other))),
        }
    }

    pub fn value<'a>(&'a self, expression: &'a Expression) -> BoxFuture<'a, Outcome<Value>> {
        Box::pin(async move { self.settle(self.meaning(expression, false).await?).await })
    }

    pub async fn settle(&self, meaning: Meaning) -> Outcome<Value> {
        match meaning {
            Meaning::Value(value) => Ok(value),
            Meaning::Place(place) => self.read(&place).await,
            Meaning::Class(class) => Err(format!("{} is a class, not a value", class.simple_name())),
            Meaning::Unknown(name) => Err(match name.rsplit('.').find(|part| part.starts_with(char::is_uppercase)) {
                Some(class) if name.contains('.') => format!("no class or variable {class} is known here"),
                _ => self.unknown(name.split('.').next().unwrap_or_default()).await,
            }),
        }
    }

    /// Looking for a class is slow, so it is done only for a name that has a dot after it.
    pub fn meaning<'a>(&'a self, expression: &'a Expression, is_owner: bool) -> BoxFuture<'a, Outcome<Meaning>> {
        Box::pin(async move {
            let value = match expression {
                Expression::Literal(value) => value.clone(),
                Expression::Name(name) => return Box::pin(self.name(name, is_owner)).await,
                Expression::Member(owner, name) => return Box::pin(self.member(owner, name)).await,
                Expression::Index(owner, index) => return Box::pin(self.index(owner, index)).await,
                Expression::Call(owner, name, arguments) => {
                    Box::pin(self.call(owner.as_deref(), name, arguments)).await?
                }
                Expression::New(class, arguments) => Box::pin(self.construct(class, arguments)).await?,
                Expression::Unary(operator, operand) => {
                    operators::unary(*operator, &self.unboxed(self.value(operand).await?).await?)?
                }
                Expression::Binary(operator, left, right) => Box::pin(self.binary(operator, left, right)).await?,
                Expression::Choice(parts) => {
                    self.value(&parts[if self.truth(&parts[0]).await? { 1 } else { 2 }]).await?
                }
                Expression::Cast(name, operand) => Box::pin(self.cast(name, self.value(operand).await?)).await?,
                Expression::InstanceOf(operand, name) => {
                    let (value, name) = (self.value(operand).await?, Box::pin(self.find_type(name)).await?);
                    Value::Boolean(self.is_instance(&value, &name).await?)
                }
                Expression::Assign(target, value) => match self.meaning(target, false).await? {
                    Meaning::Place(place) => Box::pin(self.write(&place, self.value(value).await?)).await?,
                    other => return self.settle(other).await.and(Err("only a variable can be assigned to".into())),
                },
            };
            Ok(Meaning::Value(value))
        })
    }

    async fn name(&self, name: &str, is_owner: bool) -> Outcome<Meaning> {
        Ok(Meaning::Value(match name {
            "this" => Value::Object(self.vm.this(self.frame().await?.0).await.ok_or("a static method has no this")?),
            "$exception" => Value::Object(self.exception.ok_or("the program did not stop at an exception")?),
            _ => {
                return match self.find_variable(name).await? {
                    Some(place) => Ok(Meaning::Place(place)),
                    None if is_owner => self.class_or_unknown(name.into()).await,
                    None => Ok(Meaning::Unknown(name.into())),
                };
            }
        }))
    }

    async fn class_or_unknown(&self, name: String) -> Outcome<Meaning> {
        let is_capital = name.rsplit('.').next().is_some_and(|last| last.starts_with(char::is_uppercase));
        let class = if is_capital { self.find_class(&name).await? } else { None };
        Ok(class.map_or(Meaning::Unknown(name), Meaning::Class))
    }

    async fn member(&self, owner: &Expression, name: &str) -> Outcome<Meaning> {
        let (class, object) = match self.meaning(owner, true).await? {
            Meaning::Unknown(start) => return self.class_or_unknown(format!("{start}.{name}")).await,
            Meaning::Class(class) if name == "class" => {
                return Ok(Meaning::Value(Value::Object(self.vm.class_object(&class).await?)));
            }
            Meaning::Class(class) if name == "this" => {
                let outer = self.surroundings().await?.into_iter().find(|(own, _)| own.id == class.id);
                let outer = outer.and_then(|(_, object)| object).ok_or("this code has no such outer object")?;
                return Ok(Meaning::Value(Value::Object(outer)));
            }
            Meaning::Class(class) => (class, None),
            other => match self.settle(other).await? {
                Value::Array(array) if name == "length" => {
                    return Ok(Meaning::Value(Value::Int(self.vm.length(array).await? as i32)));
                }
                value => {
                    let object = value.id().ok_or_else(|| format!("{} is {}", written(owner), kind(&value)))?;
                    (self.vm.class_of(object).await?, Some(object))
                }
            },
        };
        if let Some(place) = self.find_field(&class, object, name).await {
            return Ok(Meaning::Place(place));
        }
        let nested = if object.is_none() { self.load_class(&format!("{}${name}", class.name)).await } else { None };
        let sort = if object.is_none() { "static field" } else { "field" };
        nested.map(Meaning::Class).ok_or_else(|| format!("{} has no {sort} {name}", class.simple_name()))
    }

    async fn index(&self, owner: &Expression, index: &Expression) -> Outcome<Meaning> {
        let (container, index) = (self.value(owner).await?, self.unboxed(self.value(index).await?).await?);
        let not_indexed = || format!("{} is {}, not an array, a list or a map", written(owner), kind(&container));
        let object = container.id().ok_or_else(not_indexed)?;
        let position = index.integer().and_then(|index| usize::try_from(index).ok());
        let mut items = self.vm.items(object, position.unwrap_or(0), 1).await?.ok_or_else(not_indexed)?;
        if items.keys.is_some() {
            return self.entry(object, &index).await.map(Meaning::Value);
        }
        let number = index.integer().ok_or_else(|| format!("an index cannot be {}", kind(&index)))?;
        match (position.filter(|position| *position < items.size), &container) {
            (None, _) => Err(format!("index {number} is out of bounds for length {}", items.size)),
            (Some(index), Value::Array(_)) => Ok(Meaning::Place(Place::Element { array: object, index })),
            _ => items.values.pop().map(Meaning::Value).ok_or("the item is too far in; use get".into()),
        }
    }

    /// What a map holds under a string or a whole number. Its entries are read, so no code runs.
    async fn entry(&self, map: Id, wanted: &Value) -> Outcome<Value> {
        const MAX_SEARCHED: usize = 1000;
        if !wanted.is_string() && wanted.integer().is_none() {
            return Err(format!("a key in brackets cannot be {}; use get", kind(wanted)));
        }
        let items = self.vm.items(map, 0, MAX_SEARCHED).await?.ok_or("the map has changed")?;
        let is_whole = items.values.len() == items.size;
        for (key, value) in items.keys.into_iter().flatten().zip(items.values) {
            let is_same = match wanted.is_string() {
                true => key.is_string() && self.vm.text(&key).await? == self.vm.text(wanted).await?,
                false => self.unboxed(key).await?.integer() == wanted.integer(),
            };
            if is_same {
                return Ok(value);
            }
        }
        Err(if is_whole { "the map has no such key" } else { "the key is not among the first entries; use get" }.into())
    }

    async fn binary(&self, operator: &str, left: &Expression, right: &Expression) -> Outcome<Value> {
        if matches!(operator, "&&" | "||") {
            let first = self.truth(left).await?;
            return Ok(Value::Boolean(if first == (operator == "||") { first } else { self.truth(right).await? }));
        }
        let (left, right) = (self.value(left).await?, self.value(right).await?);
        if operator == "+" && (left.is_string() || right.is_string()) {
            return Ok(Value::Text((self.string_of(left).await? + &self.string_of(right).await?).into()));
        }
        if matches!(operator, "==" | "!=") && left.tag() == b'L' && right.tag() == b'L' {
            // A literal has no identity in the JVM, so it is compared by its text.
            let has_literal = matches!(left, Value::Text(_)) || matches!(right, Value::Text(_));
            let is_same = match has_literal {
                true => {
                    left.is_string() && right.is_string() && self.vm.text(&left).await? == self.vm.text(&right).await?
                }
                false => left.id() == right.id(),
            };
            return Ok(Value::Boolean(is_same == (operator == "==")));
        }
        operators::binary(operator, &self.unboxed(left).await?, &self.unboxed(right).await?)
    }

    async fn string_of(&self, value: Value) -> Outcome<String> {
        let value = match self.unboxed(value).await? {
            Value::Object(object) | Value::Array(object) => {
                self.call_on(Value::Object(object), "toString", Vec::new()).await?
            }
            value => value,
        };
        match preview::plain(&value) {
            Some(text) => Ok(text),
            None => Ok(self.vm.text(&value).await?.to_string()),
        }
    }

    async fn cast(&self, name: &str, value: Value) -> Outcome<Value> {
        if let Some((tag, ..)) = PRIMITIVES.iter().find(|(_, primitive, _)| *primitive == name) {
            let value = self.unboxed(value).await?;
            return operators::convert(&value, *tag)
                .ok_or_else(|| format!("{} cannot be cast to {name}", kind(&value)));
        }
        self.fit(value, &self.find_type(name).await?).await
    }

    pub async fn is_instance(&self, value: &Value, name: &str) -> Outcome<bool> {
        let class = match (value.id(), PRIMITIVES.iter().find(|(tag, ..)| *tag == value.tag())) {
            (Some(object), _) => Some(self.vm.class_of(object).await?),
            (_, Some((.., boxed))) => self.load_class(boxed).await,
            _ if value.is_string() => self.vm.class_named("java.lang.String").await,
            _ => None,
        };
        let Some(class) = class else { return Ok(false) };
        Ok(self.vm.is_subtype(&class, name).await)
    }

    /// Anything but a box stays as it is.
    pub async fn unboxed(&self, value: Value) -> Outcome<Value> {
        let Value::Object(object) = value else { return Ok(value) };
        let class = self.vm.class_of(object).await?;
        match class.field("value").filter(|_| PRIMITIVES.iter().any(|(.., boxed)| *boxed == class.name)) {
            Some(field) => self.vm.value(Some(object), field).await,
            None => Ok(value),
        }
    }

    /// The value as a variable of this type holds it. The JVM does not check, and a wrong type would corrupt it.
    pub async fn fit(&self, value: Value, name: &str) -> Outcome<Value> {
        let unfit = format!("{} does not fit {}", self.type_of(&value).await, simple_name(name));
        if let Some((tag, ..)) = PRIMITIVES.iter().find(|(_, primitive, _)| *primitive == name) {
            let value = self.unboxed(value).await?;
            let is_whole = |fitted: &Value| matches!(value, Value::Int(_)) && fitted.integer() == value.integer();
            let fitted = operators::convert(&value, *tag);
            return fitted.filter(|fitted| operators::widens(value.tag(), *tag) || is_whole(fitted)).ok_or(unfit);
        }
        if value != Value::Null && !self.is_instance(&value, name).await? {
            return Err(unfit);
        }
        self.reference(value).await
    }

    pub async fn type_of(&self, value: &Value) -> String {
        match value.id() {
            Some(object) => self.vm.class_of(object).await.map_or(kind(value), |class| class.simple_name().into()),
            None => kind(value),
        }
    }
}
