//! From a request's `adapter`, `steer` and `edits` to what the forward pass is given.
//!
//! A request never names a file. It names what was loaded, and its digest is made of the files' contents.

mod load;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pellucid_model::{Adapter, Directions, Intervention, Shape};
use pellucid_problem::{excerpt, grouped, listed};
use sha2::{Digest, Sha256};

pub use self::load::NamedFile;
use crate::hex::hex;
use crate::request::{EditFields, NO_ADAPTER, refusal};
use crate::{Edit, Error, Result, Settings, Site};

const MAX_EDITS: usize = 4096;

/// The adapters and control vectors that were loaded beside a model, by name.
#[derive(Default)]
pub(crate) struct Loaded {
    pub adapters: BTreeMap<String, Arc<Adapter>>,
    pub vectors: BTreeMap<String, Vector>,
}

pub(crate) struct Vector {
    directions: Directions,
    digest: [u8; 32],
}

/// The three fields, checked and compiled.
#[derive(Clone, Debug, Default)]
pub(crate) struct Editing {
    pub fields: EditFields,
    /// `None` if they change nothing.
    pub intervention: Option<Arc<Intervention>>,
    /// Of the files that the fields name.
    loaded_digest: Option<String>,
}

impl Editing {
    pub fn new(fields: EditFields, loaded: &Loaded, shape: &Shape) -> Result<Self> {
        let mut files = Vec::new();
        let adapter = fields.adapter.as_deref().filter(|&name| name != NO_ADAPTER);
        let adapter = adapter.map(|name| find("adapter", name, &loaded.adapters, "lora")).transpose()?;
        files.extend(adapter.iter().flat_map(|adapter| adapter.digest().to_le_bytes()));

        let mut edits = Vec::new();
        for (name, &scale) in fields.steer.iter().flatten() {
            let vector = find("steer", name, &loaded.vectors, "vector")?;
            files.extend(vector.digest);
            for (&layer, direction) in &vector.directions {
                let add: Vec<_> = direction.iter().map(|value| value * scale as f32).collect();
                let fault = |_| refusal("steer", &format!("has the scale {scale:?}, which is too large"));
                edits.extend(compile(&Edit::new(Site::Residual, layer).add(add), shape).map_err(fault)?);
            }
        }
        let own = fields.edits.as_deref().unwrap_or_default();
        if own.len() > MAX_EDITS {
            let (count, limit) = (grouped(own.len()), grouped(MAX_EDITS));
            return Err(refusal("edits", &format!("has {count} items, but the limit is {limit}")));
        }
        for (index, edit) in own.iter().enumerate() {
            let fault = |fault| refusal("edits", &format!("has an item [{index}] that {fault}"));
            edits.extend(compile(edit, shape).map_err(fault)?);
        }
        Ok(Self {
            intervention: intervention(adapter.cloned(), edits),
            loaded_digest: (!files.is_empty()).then(|| hex(&Sha256::digest(files)[..16])),
            fields,
        })
    }

    /// Its intervention, with one more edit after the others.
    pub fn followed_by(&self, edit: &Edit, shape: &Shape) -> Result<Option<Arc<Intervention>>> {
        let own = self.intervention.as_deref();
        let mut edits = own.map(|own| own.edits().to_vec()).unwrap_or_default();
        edits.extend(compile(edit, shape).map_err(|fault| Error::failed(format!("an edit {fault}")))?);
        Ok(intervention(own.and_then(Intervention::adapter).cloned(), edits))
    }

    /// The memory of its compiled edits. An adapter's is the model's.
    pub fn bytes(&self) -> usize {
        let edits = self.intervention.iter().flat_map(|intervention| intervention.edits());
        edits.map(|edit| size_of_val(edit) + edit.add.as_deref().map_or(0, size_of_val)).sum()
    }

    /// Writes what is in force.
    pub fn note_in(&self, settings: &mut Settings) {
        EditFields { adapter: settings.adapter, steer: settings.steer, edits: settings.edits } =
            self.fields.clone();
        settings.loaded_digest.clone_from(&self.loaded_digest);
    }
}

fn find<'a, T>(field: &str, name: &str, loaded: &'a BTreeMap<String, T>, option: &str) -> Result<&'a T> {
    loaded.get(name).ok_or_else(|| {
        let problem = pellucid_problem::Problem::new(format!(
            "`{field}` names {:?}, which is not loaded",
            excerpt(name, 60)
        ));
        let remedy = match loaded.is_empty() {
            true => format!("load it with the model, as `{option}`"),
            false => format!("choose among {}", listed(loaded.keys())),
        };
        Error::invalid(field, problem.remedy(remedy).about(option))
    })
}

/// The decoder's name for a site.
pub(crate) fn model_site(site: Site) -> pellucid_model::Site {
    match site {
        Site::Residual => pellucid_model::Site::Residual,
        Site::Attention => pellucid_model::Site::Mixer,
        Site::FeedForward => pellucid_model::Site::FeedForward,
        Site::Head => pellucid_model::Site::Heads,
    }
}

/// Which of a site's values are meant, or what is wrong, worded to follow "an edit that".
pub(crate) fn columns(
    shape: &Shape,
    site: Site,
    layer: usize,
    head: Option<usize>,
) -> Result<Range<usize>, String> {
    if layer >= shape.layers {
        return Err(format!("names layer {layer}, but this model has {}, counted from 0", shape.layers));
    }
    let head_dim = shape.head_dims.get(layer).copied().unwrap_or(0);
    match (site, head) {
        (Site::Head, _) if head_dim == 0 => {
            Err(format!("names a head of layer {layer}, which keeps a state instead of attending"))
        }
        (Site::Head, Some(head)) if head >= shape.heads => {
            Err(format!("names head {head}, but a layer has {}, counted from 0", shape.heads))
        }
        (Site::Head, Some(head)) => Ok(head * head_dim..(head + 1) * head_dim),
        (Site::Head, None) => Ok(0..shape.heads * head_dim),
        (_, Some(_)) => Err("names a head, though its site is not \"head\"".to_owned()),
        (_, None) => Ok(0..shape.hidden),
    }
}

/// `None` for an edit that changes nothing, so that it cannot change the sign of a zero, or cost a cached prefix.
fn compile(edit: &Edit, shape: &Shape) -> Result<Option<pellucid_model::Edit>, String> {
    let &Edit { site, layer, head, from, to, scale, ref add } = edit;
    let (columns, positions) = (columns(shape, site, layer, head)?, from..to.unwrap_or(usize::MAX));
    if positions.start > positions.end {
        return Err(format!("has the positions [{from}, {}], which end before they start", positions.end));
    }
    if let Some(add) = add.as_ref().filter(|add| add.len() != columns.len()) {
        return Err(format!(
            "adds {} numbers, but its site has {}",
            grouped(add.len()),
            grouped(columns.len())
        ));
    }
    if !add.iter().flatten().chain([&scale]).all(|number| number.is_finite()) {
        return Err("has a number that a 32-bit float cannot hold".to_owned());
    }
    let add = add.as_deref().filter(|add| add.iter().any(|&number| number != 0.0)).map(Arc::from);
    let changes = !positions.is_empty() && (scale != 1.0 || add.is_some());
    Ok(changes.then(|| pellucid_model::Edit {
        layer,
        site: model_site(site),
        columns,
        positions,
        scale,
        add,
    }))
}

/// Its digest is SHA-256, since a caller who could make two collide could poison other callers' prefixes.
fn intervention(
    adapter: Option<Arc<Adapter>>,
    edits: Vec<pellucid_model::Edit>,
) -> Option<Arc<Intervention>> {
    if adapter.is_none() && edits.is_empty() {
        return None;
    }
    let mut hash = Sha256::new_with_prefix(format!("{:?}", adapter.as_ref().map(|adapter| adapter.digest())));
    for pellucid_model::Edit { layer, site, columns, positions, scale, add } in &edits {
        hash.update(format!("{layer} {site:?} {columns:?} {positions:?} {scale:?} {};", add.is_some()));
        hash.update(bytes_of(add.as_deref().unwrap_or_default()));
    }
    let digest = hash.finalize()[..16].iter().fold(0, |digest, &byte| digest << 8 | u128::from(byte));
    Some(Arc::new(Intervention::new(adapter, edits, digest)))
}

fn bytes_of(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
