//! A value that expressions can read. It is converted for CEL on first use, and shared by every later evaluation.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};

use cel::common::traits::{
    Adder, Comparer, Container, Divider, Indexer, Iterable, Modder, Multiplier, Negator, Sizer, Subtractor, Zeroer,
};
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt, DYN_TYPE, Type,
};
use cel::common::value::{BuiltinRef, Val};
use serde_json::Value;

pub(crate) type Variables = BTreeMap<&'static str, Variable>;

#[derive(Clone)]
pub(crate) struct Variable(Arc<Shared>);

struct Shared {
    source: Box<dyn Fn() -> Value + Send + Sync>,
    converted: OnceLock<Box<dyn Val>>,
}

impl Variable {
    pub(crate) fn new(value: Value) -> Self {
        Self::lazy(move || value.clone())
    }

    pub(crate) fn lazy(source: impl Fn() -> Value + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { source: Box::new(source), converted: OnceLock::new() }))
    }

    pub(crate) fn to_json(&self) -> Value {
        (self.0.source)()
    }

    fn converted(&self) -> &(dyn Val + 'static) {
        self.0.converted.get_or_init(|| to_cel(self.to_json())).as_ref()
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.converted().fmt(formatter)
    }
}

macro_rules! forward_operators {
    ($($method:ident -> $operator:ident),*) => {$(
        fn $method<'b, 'v>(&'b self) -> Option<&'b (dyn $operator + 'v)> where Self: 'v {
            self.converted().$method()
        }
    )*};
}

/// CEL owns the values that it is given, so this handle stands in for the shared one and forwards everything to it.
impl Val for Variable {
    forward_operators!(
        as_adder -> Adder, as_divider -> Divider, as_indexer -> Indexer, as_iterable -> Iterable, as_modder -> Modder,
        as_multiplier -> Multiplier, as_negator -> Negator, as_subtractor -> Subtractor
    );

    fn get_type(&self) -> &Type {
        self.converted().get_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        self.converted().as_comparer()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.converted().as_container()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.converted().as_sizer()
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.converted().as_zeroer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.converted().equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        self.converted().clone_as_boxed()
    }

    fn as_any(&self) -> Option<&dyn Any> {
        self.converted().as_any()
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.converted().as_builtin()
    }
}

pub(super) fn cel_map<K: Into<String>>(members: impl IntoIterator<Item = (K, Box<dyn Val>)>) -> Box<dyn Val> {
    let members = members.into_iter().map(|(key, value)| (CelMapKey::from(key.into()), value));
    Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
}

/// The crate's own conversion makes whole numbers unsigned, and then `count + 1` is a type error.
fn to_cel(value: Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => Box::new(CelBool::from(value)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => Box::new(CelInt::from(signed)),
            (None, Some(unsigned)) => Box::new(CelUInt::from(unsigned)),
            (None, None) => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text)),
        Value::Array(items) => Box::new(CelList::from(items.into_iter().map(to_cel).collect::<Vec<_>>())),
        Value::Object(members) => cel_map(members.into_iter().map(|(key, member)| (key, to_cel(member)))),
    }
}
