// The process's heap.
#pragma once

namespace hloom {

// Asks for huge pages behind the main thread's heap. With small ones, a third of the time that it
// takes to read and print a module goes to page faults.
void UseHugePages();

}  // namespace hloom
