//! The layer's side of the Vulkan loader's interface (`vk_layer.h`): joining the call chains.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, mem, ptr};

use ash::vk::{self, Handle};

use super::device::{self, Device};
use super::{DEVICE_VARIABLE, FAULTS_VARIABLE, planted};

const INTERFACE_VERSION: u32 = 2;
const LAYER_LINK_INFO: u32 = 0;

/// `VkNegotiateLayerInterface`.
#[repr(C)]
struct Negotiation {
    s_type: u32,
    next: *mut c_void,
    version: u32,
    get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    get_device_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    get_physical_device_proc_addr: *const c_void,
}

/// The start of `VkLayerInstanceCreateInfo` and of `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct ChainInfo {
    s_type: vk::StructureType,
    next: *mut ChainInfo,
    function: u32,
    link: *const Link,
}

/// `VkLayerDeviceLink`. `VkLayerInstanceLink` differs in its last member, which is not read there.
#[repr(C)]
#[derive(Clone, Copy)]
struct Link {
    next: *const Link,
    get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr,
    get_device_proc_addr: Option<vk::PFN_vkGetDeviceProcAddr>,
}

#[derive(Clone)]
struct Instance {
    next: ash::InstanceFnV1_0,
    get_proc_addr: vk::PFN_vkGetInstanceProcAddr,
}

static INSTANCES: Mutex<BTreeMap<usize, Instance>> = Mutex::new(BTreeMap::new());
static DEVICES: Mutex<BTreeMap<usize, Arc<Device>>> = Mutex::new(BTreeMap::new());

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The loader's dispatch table, which an instance or device shares with the objects that it owns.
///
/// # Safety
/// The handle must be a live dispatchable object.
unsafe fn key(handle: impl Handle) -> usize {
    // SAFETY: every dispatchable object starts with a pointer to its table.
    unsafe { *(handle.as_raw() as *const usize) }
}

/// # Safety
/// The handle must be a live device, queue or command buffer.
pub(super) unsafe fn device_of(handle: impl Handle) -> Arc<Device> {
    // SAFETY: the caller's promise.
    lock(&DEVICES)[&unsafe { key(handle) }].clone()
}

/// Erases the type of an entry point, after checking it against Vulkan's.
macro_rules! entry_point {
    ($function:path as $signature:ty) => {{
        let function: $signature = $function;
        // SAFETY: whoever asked for it by name casts it back to this signature.
        Some(unsafe { std::mem::transmute::<$signature, unsafe extern "system" fn()>(function) })
    }};
}
pub(super) use entry_point;

/// The only exported symbol. The manifest names it, so that no program that links this crate gains a `vk` symbol.
#[unsafe(no_mangle)]
unsafe extern "system" fn shaderfarm_faults_negotiate(negotiation: *mut Negotiation) -> vk::Result {
    // SAFETY: the loader passes a valid structure. Its function pointers are null, so no reference is formed.
    unsafe {
        if (*negotiation).version < INTERFACE_VERSION {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        }
        (*negotiation).version = INTERFACE_VERSION;
        (*negotiation).get_instance_proc_addr = get_instance_proc_addr;
        (*negotiation).get_device_proc_addr = get_device_proc_addr;
        (*negotiation).get_physical_device_proc_addr = ptr::null();
    }
    vk::Result::SUCCESS
}

/// Takes this layer's link off the chain, leaving the rest for the next layer.
///
/// # Safety
/// `chain` must be the `pNext` of a create info that came from the loader.
unsafe fn take_link(chain: *const c_void, s_type: vk::StructureType) -> Option<Link> {
    let mut info = chain as *mut ChainInfo;
    // SAFETY: every structure of a chain starts with a type and a pointer; the rest is read only where the type fits.
    unsafe {
        while !info.is_null() {
            if (*info).s_type == s_type && (*info).function == LAYER_LINK_INFO {
                let link = *(*info).link;
                (*info).link = link.next;
                return Some(link);
            }
            info = (*info).next;
        }
    }
    None
}

fn address(function: vk::PFN_vkVoidFunction) -> *const c_void {
    function.map_or(ptr::null(), |function| function as *const c_void)
}

unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan passes a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"vkGetInstanceProcAddr" => {
            entry_point!(get_instance_proc_addr as vk::PFN_vkGetInstanceProcAddr)
        }
        b"vkGetDeviceProcAddr" => entry_point!(get_device_proc_addr as vk::PFN_vkGetDeviceProcAddr),
        b"vkCreateInstance" => entry_point!(create_instance as vk::PFN_vkCreateInstance),
        b"vkDestroyInstance" => entry_point!(destroy_instance as vk::PFN_vkDestroyInstance),
        b"vkCreateDevice" => entry_point!(create_device as vk::PFN_vkCreateDevice),
        _ if instance.is_null() => None,
        // SAFETY: the instance is live, and the arguments are the caller's.
        _ => unsafe {
            let next = lock(&INSTANCES).get(&key(instance))?.get_proc_addr;
            next(instance, name)
        },
    }
}

unsafe extern "system" fn get_device_proc_addr(
    handle: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: Vulkan passes a live device and a C string.
    let (next, name) = unsafe {
        (
            (device_of(handle).get_proc_addr)(handle, name),
            CStr::from_ptr(name),
        )
    };
    match name.to_bytes() {
        b"vkGetDeviceProcAddr" => entry_point!(get_device_proc_addr as vk::PFN_vkGetDeviceProcAddr),
        b"vkDestroyDevice" => entry_point!(destroy_device as vk::PFN_vkDestroyDevice),
        name => next.and(device::intercept(name)).or(next),
    }
}

unsafe extern "system" fn create_instance(
    info: *const vk::InstanceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the arguments are the loader's, and go on unchanged.
    unsafe {
        let Some(link) = take_link(
            (*info).p_next,
            vk::StructureType::LOADER_INSTANCE_CREATE_INFO,
        ) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let get_proc_addr = link.get_instance_proc_addr;
        let Some(create) = get_proc_addr(vk::Instance::null(), c"vkCreateInstance".as_ptr()) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let create =
            mem::transmute::<unsafe extern "system" fn(), vk::PFN_vkCreateInstance>(create);
        let result = create(info, allocator, out);
        if result == vk::Result::SUCCESS {
            let next =
                ash::InstanceFnV1_0::load(|name| address(get_proc_addr(*out, name.as_ptr())));
            lock(&INSTANCES).insert(
                key(*out),
                Instance {
                    next,
                    get_proc_addr,
                },
            );
        }
        result
    }
}

unsafe extern "system" fn destroy_instance(
    handle: vk::Instance,
    allocator: *const vk::AllocationCallbacks,
) {
    // SAFETY: the loader passes a live instance.
    unsafe {
        let instance = lock(&INSTANCES).remove(&key(handle));
        if let Some(instance) = instance {
            (instance.next.destroy_instance)(handle, allocator);
        }
    }
}

unsafe extern "system" fn create_device(
    physical: vk::PhysicalDevice,
    info: *const vk::DeviceCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Device,
) -> vk::Result {
    let mut faults = match planted::parse(&env::var(FAULTS_VARIABLE).unwrap_or_default()) {
        Ok(faults) => faults,
        Err(error) => {
            eprintln!("{FAULTS_VARIABLE}: {error}");
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        }
    };
    // SAFETY: the arguments are the loader's, and go on unchanged.
    unsafe {
        let instance = lock(&INSTANCES)[&key(physical)].next.clone();
        let link = take_link((*info).p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let Some(get_proc_addr) = link.and_then(|link| link.get_device_proc_addr) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let mut properties = vk::PhysicalDeviceProperties::default();
        (instance.get_physical_device_properties)(physical, &mut properties);
        if !is_chosen(&properties) {
            faults.clear();
        }
        let result = (instance.create_device)(physical, info, allocator, out);
        if result == vk::Result::SUCCESS {
            let device = Device::new(
                get_proc_addr,
                |name| address(get_proc_addr(*out, name.as_ptr())),
                faults,
            );
            lock(&DEVICES).insert(key(*out), Arc::new(device));
        }
        result
    }
}

fn is_chosen(device: &vk::PhysicalDeviceProperties) -> bool {
    let name = device
        .device_name_as_c_str()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    name.contains(&env::var(DEVICE_VARIABLE).unwrap_or_default().to_lowercase())
}

unsafe extern "system" fn destroy_device(
    handle: vk::Device,
    allocator: *const vk::AllocationCallbacks,
) {
    // SAFETY: the loader passes a live device.
    unsafe {
        let device = lock(&DEVICES).remove(&key(handle));
        if let Some(device) = device {
            (device.next.destroy_device)(handle, allocator);
        }
    }
}
