// Being one of several processes that mpirun or srun has started.
#pragma once
#include "base/team.h"
#include "cli/compute.h"

// Joins the others, if there are any, and checks that all were given the same words. `shares` says whether the command
// can share its work; if not, the process stays alone.
bool launch_join(bool shares, int count, char **words, Error *error);
bool launch_is_follower(void);

// For the leader, or a process alone, in place of compute_open: the others open the same kind of device.
bool launch_open_compute(Compute *compute, Error *error);

bool launch_follow(Error *error); // all that the others do

// After a failure, this ends every process, this one too.
void launch_leave(int status);
